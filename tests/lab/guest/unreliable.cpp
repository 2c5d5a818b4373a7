// SPDX-License-Identifier: GPL-2.0
// Verified UC and UD messages both ways, in rounds on new QPs. It is controlled like traffic/.
#include <fmt/format.h>

#include <cstdio>
#include <random>

#include "common/text.h"
#include "guest/support/guarded_buffer.h"
#include "guest/support/signal_control.h"

namespace guest {
namespace {

constexpr const char* kUsage = R"(usage: unreliable strict|untrusted SEED
  strict     Every message must arrive whole, once and in order.
  untrusted  Packets may be forged, so anything may arrive, within its MR.
)";

constexpr uint32_t kMessages = 24;
constexpr size_t kLongest = 48 * kKiB;
constexpr size_t kLongestDatagram = 4 * kKiB;
constexpr size_t kSlotSize = kLongest + 2 * kPage;
constexpr size_t kDatagramPrefix = 40;
constexpr Wait kStalled = 400ms;

// What the two processes share from round to round.
struct Resources {
    const bool exact;
    const Device device{};
    const GuardedBuffer outbox{device, kMessages* kSlotSize, 0};
    const GuardedBuffer inbox{device, kMessages* kSlotSize,
                              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE};
    SideChannel channel{};
};

struct Message {
    size_t offset;  // in the outbox and in the inbox
    size_t length;
    uint64_t seed;
    bool is_write;
};

class Round {
  public:
    Round(Resources& resources, ibv_qp_type type, uint64_t seed)
        : resources_(resources),
          cq_(resources.device),
          qp_(resources.device, cq_, cq_, {.type = type}),
          prefix_(type == IBV_QPT_UD ? kDatagramPrefix : 0) {
        std::mt19937_64 random(seed);
        for (uint32_t number = 0; number < kMessages; ++number) {
            messages_.push_back(
                {.offset = number * kSlotSize + random() % kPage,
                 .length = 1 + random() % (is_datagram() ? kLongestDatagram : kLongest),
                 .seed = random(),
                 .is_write = !is_datagram() && number % 2 == 0});
        }
    }

    // True if every request succeeded.
    bool run() {
        connect();
        for (uint32_t number = 0; number < kMessages; ++number) {
            send(number);
        }
        for (uint32_t left = 2 * kMessages; left > 0; --left) {
            const std::optional<ibv_wc> wc = cq_.poll(resources_.exact ? 4 * kTimeout : kStalled);
            if (!wc || wc->status != IBV_WC_SUCCESS) {
                require(!resources_.exact,
                        wc ? ibv_wc_status_str(wc->status) : "a message is missing");
                return false;
            }
            complete(*wc);
        }
        require(!resources_.exact || resources_.inbox.is_poisoned(0, resources_.inbox.size),
                "bytes that belong to no message");
        return true;
    }

  private:
    bool is_datagram() const { return prefix_ != 0; }

    void require(bool holds, const char* what) const {
        if (!holds) {
            throw std::runtime_error(
                fmt::format("{}: {} message {}", what, is_datagram() ? "UD" : "UC", received_));
        }
    }

    void connect() {
        resources_.inbox.poison(0, resources_.inbox.size);
        for (const Message& message : messages_) {
            qp_.receive({resources_.inbox.sge(message.offset, prefix_ + message.length)});
        }
        other_ = resources_.channel.exchange(qp_.endpoint());
        inbox_ = resources_.channel.exchange(resources_.inbox.remote());
        ibv_ah_attr path{};
        path.dlid = static_cast<uint16_t>(other_.lid);
        path.port_num = 1;
        address_ = own(ibv_create_ah(resources_.device.pd.get(), &path), ibv_destroy_ah, "an AH");
        qp_.ready_to_receive(other_);
        qp_.ready_to_send_or_fail();
        resources_.channel.barrier();
    }

    void send(uint32_t number) const {
        const Message& message = messages_[number];
        fill(resources_.outbox.range(message.offset, message.length).data(), message.length,
             message.seed + (is_first() ? 1 : 0));
        Request request{
            .opcode = message.is_write ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM,
            .sges = {resources_.outbox.sge(message.offset, message.length)},
            .remote = inbox_ + message.offset,
            .id = number,
            .word = number};
        ibv_send_wr wr = request.wr();
        ibv_send_wr* bad = nullptr;
        if (is_datagram()) {
            wr.wr.ud = {address_.get(), other_.qpn, kQkey};
        }
        must(ibv_post_send(qp_.qp.get(), &wr, &bad), "ibv_post_send");
    }

    void complete(const ibv_wc& wc) {
        if ((wc.opcode & IBV_WC_RECV) == 0) {
            require(wc.wr_id == sent_, "a request completed out of turn");
            const Message& message = messages_.at(sent_++);
            // If the controller still read the source after its completion, the peer would get
            // poison.
            resources_.outbox.poison(message.offset, message.length);
            return;
        }
        const Message& message = messages_.at(received_);
        const size_t length = prefix_ + message.length;
        if (resources_.exact) {
            require(wc.imm_data == received_ && wc.byte_len == length, "another message");
            require(matches(resources_.inbox.range(message.offset, length).data() + prefix_,
                            message.length, message.seed + (is_first() ? 0 : 1)),
                    "wrong bytes");
            resources_.inbox.poison(message.offset, length);
        }
        ++received_;
    }

    Resources& resources_;
    const Cq cq_;
    Owned<ibv_ah> address_{nullptr, ibv_destroy_ah};
    const Qp qp_;
    const size_t prefix_;
    std::vector<Message> messages_;
    Endpoint other_{};
    Remote inbox_{};
    uint32_t sent_ = 0;
    uint32_t received_ = 0;
};

void check_bounds(const Resources& resources) {
    if (!resources.inbox.canaries_are_intact() || !resources.outbox.canaries_are_intact()) {
        throw std::runtime_error("memory was written that no key grants");
    }
    if (resources.inbox.contains_canary(0, resources.inbox.size)) {
        throw std::runtime_error("bytes from outside an MR");
    }
}

void run(bool exact, uint64_t seed) {
    SignalControl control;
    Resources resources{.exact = exact};
    uint64_t rounds = 0;
    while (!resources.channel.exchange(control.stop) && !control.stop) {
        control.read();
        bool whole = true;
        for (const ibv_qp_type type : {IBV_QPT_UC, IBV_QPT_UD}) {
            resources.device.await_active();
            Round round(resources, type, (seed << 32) + rounds++);
            // The QP lasts until the other has all that it sent.
            const bool own = round.run();
            whole &= resources.channel.exchange(own) && own;
            check_bounds(resources);
        }
        if (whole) {
            control.report_progress();
        }
    }
    fmt::print("verified {} rounds\n", rounds);
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) {
    const std::string_view mode = argc == 3 ? argv[1] : "";
    if (mode != "strict" && mode != "untrusted") {
        std::fputs(guest::kUsage, stderr);
        return 2;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        guest::run(mode == "strict", lab::parse_count(argv[2]));
    } catch (const std::exception& error) {
        std::fprintf(stderr, "unreliable: %s\n", error.what());
        return 1;
    }
}
