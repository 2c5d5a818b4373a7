// SPDX-License-Identifier: GPL-2.0
#include "stream/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "uapi/strix_stream.h"

namespace strixadm {
namespace {

Error broken(const std::string& what) {
    return {Exit::selftest, "the stream failed: " + what,
            "see `strixadm stream list`, and what the same command printed on the peer"};
}

Error failure(int number) {
    if (number == EIO) {
        return {Exit::selftest, "the stream lost a frame, or received a damaged one",
                "replug the cable, or try another"};
    }
    return broken(number == EPIPE ? "the peer closed it" : errno_text(number));
}

class NodePipe : public Pipe {
  public:
    explicit NodePipe(const std::string& node)
        : file_(::open(node.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)) {
        const int error = errno;
        if (!file_ && error == EACCES) {
            throw Error(Exit::permission, "this user may not open " + node,
                        "run `sudo strixadm access grant USER`");
        }
        if (!file_) {
            throw system_failure("open " + node, error);
        }
    }

    void finish() override {
        if (::fsync(fd()) != 0) {
            throw failure(errno);
        }
    }

  protected:
    [[nodiscard]] int fd() const { return file_.get(); }

    // Repeats a call that would have blocked, and returns its result, which is above 0.
    template <typename Call>
    size_t call_blocking(short event, Call call) const {
        for (;;) {
            const ssize_t result = call();
            if (result > 0) {
                return static_cast<size_t>(result);
            }
            if (result == 0 || errno != EAGAIN) {
                throw failure(result == 0 ? EPIPE : errno);
            }
            pollfd waiting{fd(), event, 0};
            if (::poll(&waiting, 1, static_cast<int>(timeout.count())) == 0) {
                throw Error(Exit::not_ready, "the peer did not answer on the stream",
                            "run the same command on both hosts, or give a longer --wait");
            }
        }
    }

  private:
    Fd file_;
};

class BytePipe final : public NodePipe {
  public:
    using NodePipe::NodePipe;

    std::span<std::byte> send_buffer(size_t size) override { return first(out_, size); }

    void send(size_t size) override {
        for (size_t at = 0; at < size;) {
            at += call_blocking(POLLOUT, [&] { return ::write(fd(), &out_[at], size - at); });
        }
    }

    std::span<const std::byte> receive(size_t size) override {
        const auto message = first(in_, size);
        for (size_t at = 0; at < size;) {
            at += call_blocking(POLLIN, [&] { return ::read(fd(), &message[at], size - at); });
        }
        return message;
    }

  private:
    static std::span<std::byte> first(std::vector<std::byte>& buffer, size_t size) {
        buffer.resize(std::max(buffer.size(), size));
        return std::span(buffer).first(size);
    }

    std::vector<std::byte> out_;
    std::vector<std::byte> in_;
};

class PoolPipe final : public NodePipe {
  public:
    PoolPipe(const std::string& node, size_t size)
        : NodePipe(node),
          slot_size_((size + STRIX_STREAM_FRAME - 1) / STRIX_STREAM_FRAME * STRIX_STREAM_FRAME),
          slots_(static_cast<uint32_t>(std::clamp<size_t>(pool_bytes / slot_size_, 2, 512))) {
        strix_stream_setup setup{};
        setup.version = STRIX_STREAM_VERSION;
        setup.slot_size = static_cast<uint32_t>(slot_size_);
        setup.tx.slots = setup.rx.slots = slots_;
        if (::ioctl(fd(), STRIX_STREAM_SETUP, &setup) != 0) {
            const int error = errno;
            throw system_failure("set up the stream's pools", error);
        }
        tx_ = map(setup.tx);
        rx_ = map(setup.rx);
        for (uint32_t slot = 0; slot < slots_; ++slot) {
            free_.push_back(slot);
            read_.push_back({slot, 0, 0, 0, 0});
        }
        submit(STRIX_STREAM_POST_RX, read_);
    }

    std::span<std::byte> send_buffer(size_t size) override {
        if (free_.empty()) {
            for (const strix_stream_message& message : reap(STRIX_STREAM_SENT, POLLOUT)) {
                free_.push_back(message.slot);
            }
        }
        return {tx_.get() + free_.front() * slot_size_, size};
    }

    void send(size_t size) override {
        Messages one{{free_.front(), static_cast<uint32_t>(size), 0, 0, 0}};
        free_.pop_front();
        submit(STRIX_STREAM_SUBMIT_TX, one);
    }

    std::span<const std::byte> receive(size_t size) override {
        if (read_.size() >= std::max(slots_ / 4, 1U)) {
            submit(STRIX_STREAM_POST_RX, read_);
        }
        if (arrived_.empty()) {
            const Messages more = reap(STRIX_STREAM_RECEIVED, POLLIN);
            arrived_.assign(more.begin(), more.end());
        }
        const strix_stream_message message = arrived_.front();
        arrived_.pop_front();
        if (message.length != size) {
            throw broken("a message has the wrong length");
        }
        read_.push_back({message.slot, 0, 0, 0, 0});
        return {rx_.get() + message.slot * slot_size_, size};
    }

  private:
    using Messages = std::vector<strix_stream_message>;
    struct Unmap {
        size_t size;
        void operator()(std::byte* memory) const { ::munmap(memory, size); }
    };
    using Mapping = std::unique_ptr<std::byte, Unmap>;

    static constexpr size_t pool_bytes = 8 << 20;

    [[nodiscard]] Mapping map(const strix_stream_pool& pool) const {
        const size_t size = slots_ * slot_size_;
        void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd(),
                              static_cast<off_t>(pool.offset));
        if (memory == MAP_FAILED) {
            const int error = errno;
            throw system_failure("map the stream's pool", error);
        }
        return {static_cast<std::byte*>(memory), Unmap{size}};
    }

    static strix_stream_batch batch_of(Messages& messages, uint32_t flags) {
        return {reinterpret_cast<uintptr_t>(messages.data()),
                static_cast<uint32_t>(messages.size()), flags};
    }

    void submit(unsigned long request, Messages& messages) const {
        const strix_stream_batch batch = batch_of(messages, 0);
        if (::ioctl(fd(), request, &batch) != 0) {
            throw failure(errno);
        }
        messages.clear();
    }

    [[nodiscard]] Messages reap(uint32_t kind, short event) const {
        Messages messages(std::min(slots_, 64U));
        const strix_stream_batch batch = batch_of(messages, kind);
        messages.resize(
            call_blocking(event, [&] { return ::ioctl(fd(), STRIX_STREAM_REAP, &batch); }));
        return messages;
    }

    size_t slot_size_;
    uint32_t slots_;
    Mapping tx_{nullptr, Unmap{0}};
    Mapping rx_{nullptr, Unmap{0}};
    std::deque<uint32_t> free_;
    std::deque<strix_stream_message> arrived_;
    Messages read_;  // slots to post again
};

}  // namespace

std::unique_ptr<Pipe> open_byte_pipe(const std::string& node) {
    return std::make_unique<BytePipe>(node);
}

std::unique_ptr<Pipe> open_pool_pipe(const std::string& node, size_t size) {
    return std::make_unique<PoolPipe>(node, size);
}

}  // namespace strixadm
