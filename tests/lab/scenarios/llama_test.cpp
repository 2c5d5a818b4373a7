// SPDX-License-Identifier: GPL-2.0
// Debian's llama.cpp, run as docs/applications.md says: an RPC server on each host, and the client
// on host a.
#include "harness/llama.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <iostream>
#include <set>

#include "scenarios/outages.h"

namespace lab {
namespace {

constexpr unsigned kTokens = 16;
// Host b gets at least one of the model's four layers.
constexpr uint64_t kLeastShare = 10 << 20;

// Each transport has its own servers, because they choose it for the connection between them too.
struct Transport {
    unsigned port;
    const char* environment;
};
constexpr Transport kTcp{.port = 50053, .environment = kLlamaOverTcp};
constexpr Transport kRdma{.port = 50052,
                          .environment = "LD_PRELOAD=/count-sends.so COUNT_SENDS=/sent"};

// What the programs on a host have posted for the other host.
Counts posted(const Host& host) {
    return Counts(host.output(R"(printf 'bytes %s\nmessages %s\n' $(od -An -tu8 /mnt/sent))"));
}

// All that is counted of the traffic, at one moment or between two.
struct Traffic {
    static Traffic now(Lab& lab) {
        return {.posted_a = posted(lab.a),
                .posted_b = posted(lab.b),
                .device_a = strix_counters(lab.a),
                .device_b = strix_counters(lab.b),
                .emulator = lab.counters()};
    }
    Traffic operator-(const Traffic& earlier) const {
        return {.posted_a = posted_a - earlier.posted_a,
                .posted_b = posted_b - earlier.posted_b,
                .device_a = device_a - earlier.device_a,
                .device_b = device_b - earlier.device_b,
                .emulator = emulator - earlier.emulator};
    }
    uint64_t programs(const std::string& name) const {
        return posted_a.sum(name) + posted_b.sum(name);
    }
    uint64_t devices(const std::string& name) const {
        return device_a.sum(name) + device_b.sum(name);
    }
    // Both directions, with every header, acknowledgement and IP packet.
    uint64_t cable(const std::string& name) const { return emulator.sum("*.ring[12]." + name); }

    Counts posted_a;
    Counts posted_b;
    Counts device_a;
    Counts device_b;
    Counts emulator;
};

void show(const Traffic& traffic) {
    std::cout << fmt::format(
        "llama.cpp sent {} bytes in {} messages; the cable carried {} bytes in {} frames\n",
        traffic.programs("bytes"), traffic.programs("messages"), traffic.cable("tx_bytes"),
        traffic.cable("tx_frames"));
    for (const char* name : {"rdma_tx_bytes", "rdma_tx_packets", "ip_tx_bytes", "rnr_sent",
                             "not_ready", "retransmits", "probes"}) {
        std::cout << "    " << name << " " << traffic.devices(name) << "\n";
    }
    std::cout << std::flush;
}

class LlamaCpp : public ConnectedScenario {
    // Host a runs the client and a server, and both poll.
    Options options() const override { return {.cpus = 2}; }

    void prepare() override {
        ConnectedScenario::prepare();
        for (const Host& host : {a(), b()}) {
            llama_mount(host);
            llama_add_provider(host);
            host.output("cp /lab/bin/count-sends.so /mnt && truncate -s 16 /mnt/sent");
            for (const Transport& transport : {kTcp, kRdma}) {
                host.output(
                    llama_server(transport.environment, strix_address(host), transport.port) +
                    " </dev/null &>>/tmp/servers.log &");
            }
        }
        for (const Host& host : {a(), b()}) {
            ASSERT_TRUE(eventually(
                [&] { return host.listens_on(kTcp.port) && host.listens_on(kRdma.port); }, 180s));
        }
    }

  protected:
    static std::string client(const Transport& transport, const std::string& split_mode,
                              unsigned tokens) {
        const std::string servers =
            fmt::format("{0}:{2},{1}:{2}", strix_address(a()), strix_address(b()), transport.port);
        return llama_client(transport.environment, servers, "-m /dense.gguf -sm " + split_mode,
                            tokens);
    }
    static Words generate(const Transport& transport, const std::string& split_mode,
                          unsigned tokens = kTokens) {
        return split_words(a().output(client(transport, split_mode, tokens), 600s));
    }

    static void expect_rdma_to_match_tcp(const std::string& split_mode) {
        const Traffic start = Traffic::now(lab());
        const Words expected = generate(kTcp, split_mode);
        const Traffic between = Traffic::now(lab());
        const Words tokens = generate(kRdma, split_mode);
        const Traffic rdma = Traffic::now(lab()) - between;
        const Traffic tcp = between - start;
        std::cout << "Tokens: " << join(tokens) << "\n";
        show(rdma);

        // A model that repeats itself would say the same with wrong weights.
        ASSERT_THAT(expected, testing::SizeIs(kTokens));
        EXPECT_GT(std::set(expected.begin(), expected.end()).size(), kTokens / 2);
        EXPECT_GE(tcp.device_b.sum("ip_rx_bytes"), kLeastShare);
        EXPECT_EQ(tcp.devices("rdma_tx_bytes"), 0U);
        EXPECT_EQ(tokens, expected);

        EXPECT_GE(rdma.posted_a.sum("bytes"), kLeastShare);
        EXPECT_GE(rdma.device_b.sum("rdma_rx_bytes"), rdma.posted_a.sum("bytes"));
        EXPECT_GE(rdma.device_a.sum("rdma_rx_bytes"), rdma.posted_b.sum("bytes"));
        // TCP only sets up the connections.
        EXPECT_LT(rdma.devices("ip_tx_bytes"), 64U << 10);

        const uint64_t sent = rdma.programs("bytes");
        EXPECT_GE(rdma.cable("tx_bytes"), sent);
        EXPECT_LT(rdma.cable("tx_bytes"), sent + sent / 20);
    }
};

TEST_F(LlamaCpp, LongSplitsLayers) {
    expect_rdma_to_match_tcp("layer");
}

TEST_F(LlamaCpp, LongSplitsTensors) {
    expect_rdma_to_match_tcp("tensor");
}

TEST_F(LlamaCpp, LongOutlastsOutages) {
    constexpr unsigned kManyTokens = 48;
    const Words expected = generate(kTcp, "layer", kManyTokens);
    ASSERT_THAT(expected, testing::SizeIs(kManyTokens));
    EXPECT_GT(std::set(expected.begin(), expected.end()).size(), kTokens / 2);

    Job generating = a().start(client(kRdma, "layer", kManyTokens));
    ASSERT_TRUE(eventually(
        [&] { return !generating.is_running() || !trim(generating.so_far().out).empty(); }, 600s));
    // A long cable keeps a fast machine from finishing before the last outage.
    lab().control("delay 50000");
    ASSERT_NO_FATAL_FAILURE(run_through_outages(lab(), generating));
    lab().control("delay 0");
    const Result result = generating.wait(600s);
    EXPECT_TRUE(succeeded(result));
    EXPECT_EQ(split_words(result.out), expected);
}

}  // namespace
}  // namespace lab
