// SPDX-License-Identifier: GPL-2.0
// What traffic/ is for RC, for UC and UD: verified messages both ways, in rounds on new QPs.
#include <fmt/format.h>

#include <cstdio>
#include <random>

#include "common/text.h"
#include "guest/support/arena.h"
#include "guest/support/orders.h"

namespace guest {
namespace {

constexpr const char* kUsage = R"(usage: unreliable strict|wary SEED
  strict  Every message must arrive whole, once and in order.
  wary    The peer may lie, so anything may arrive, within its MR.
)";

constexpr uint32_t kMessages = 24;
constexpr size_t kLongest = 48 * kKiB;
constexpr size_t kLongestDatagram = 4 * kKiB;
constexpr size_t kSlotSize = kLongest + 2 * kPage;
constexpr size_t kDatagramPrefix = 40;
constexpr Wait kStalled = 400ms;

// What the two processes share from round to round.
struct Setting {
    const bool exact;
    const Device device{};
    const Arena outbox{device, kMessages* kSlotSize, 0};
    const Arena inbox{device, kMessages* kSlotSize,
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
    Round(Setting& setting, ibv_qp_type type, uint64_t seed)
        : setting_(setting),
          cq_(setting.device),
          qp_(setting.device, cq_, cq_, {.type = type}),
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
            const std::optional<ibv_wc> wc = cq_.poll(setting_.exact ? 4 * kPatience : kStalled);
            if (!wc || wc->status != IBV_WC_SUCCESS) {
                require(!setting_.exact,
                        wc ? ibv_wc_status_str(wc->status) : "a message is missing");
                return false;
            }
            complete(*wc);
        }
        require(!setting_.exact || setting_.inbox.is_wiped(0, setting_.inbox.size),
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
        setting_.inbox.wipe(0, setting_.inbox.size);
        for (const Message& message : messages_) {
            qp_.receive({setting_.inbox.sge(message.offset, prefix_ + message.length)});
        }
        other_ = setting_.channel.exchange(qp_.endpoint());
        inbox_ = setting_.channel.exchange(setting_.inbox.remote());
        ibv_ah_attr path{};
        path.dlid = static_cast<uint16_t>(other_.lid);
        path.port_num = 1;
        address_ = own(ibv_create_ah(setting_.device.pd.get(), &path), ibv_destroy_ah, "an AH");
        qp_.ready_to_receive(other_);
        qp_.ready_to_send_or_fail();
        setting_.channel.barrier();
    }

    void send(uint32_t number) const {
        const Message& message = messages_[number];
        fill(setting_.outbox.range(message.offset, message.length).data(), message.length,
             message.seed + (is_first() ? 1 : 0));
        Request request{
            .opcode = message.is_write ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM,
            .sges = {setting_.outbox.sge(message.offset, message.length)},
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
            // Whatever the controller read from now on would be wrong at the other end.
            setting_.outbox.wipe(message.offset, message.length);
            return;
        }
        const Message& message = messages_.at(received_);
        const size_t length = prefix_ + message.length;
        if (setting_.exact) {
            require(wc.imm_data == received_ && wc.byte_len == length, "another message");
            require(matches(setting_.inbox.range(message.offset, length).data() + prefix_,
                            message.length, message.seed + (is_first() ? 0 : 1)),
                    "wrong bytes");
            setting_.inbox.wipe(message.offset, length);
        }
        ++received_;
    }

    Setting& setting_;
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

void check_bounds(const Setting& setting) {
    if (!setting.inbox.fences_stand() || !setting.outbox.fences_stand()) {
        throw std::runtime_error("memory was written that no key grants");
    }
    if (setting.inbox.shows_a_fence(0, setting.inbox.size)) {
        throw std::runtime_error("bytes from outside an MR");
    }
}

void run(bool exact, uint64_t seed) {
    Orders orders;
    Setting setting{.exact = exact};
    uint64_t rounds = 0;
    while (!setting.channel.exchange(orders.stop) && !orders.stop) {
        orders.read();
        bool whole = true;
        for (const ibv_qp_type type : {IBV_QPT_UC, IBV_QPT_UD}) {
            setting.device.await_active();
            Round round(setting, type, (seed << 32) + rounds++);
            // The QP lasts until the other has all that it sent.
            const bool own = round.run();
            whole &= setting.channel.exchange(own) && own;
            check_bounds(setting);
        }
        if (whole) {
            orders.report_progress();
        }
    }
    fmt::print("verified {} rounds\n", rounds);
}

}  // namespace
}  // namespace guest

int main(int argc, char** argv) {
    const std::string_view mode = argc == 3 ? argv[1] : "";
    if (mode != "strict" && mode != "wary") {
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
