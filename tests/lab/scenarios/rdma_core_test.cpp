// SPDX-License-Identifier: GPL-2.0
// The provider under other Debian releases' libibverbs, against a host with the lab's own.
#include "harness/process.h"
#include "scenarios/scenario.h"

namespace lab {
namespace {

class RdmaCore : public ConnectedScenario {
  protected:
    // Returns the release of that suite's rdma-core.
    static int ping_pong_from(const std::string& suite) {
        Process fetch({"/src/tests/packaging/userland", suite});
        const std::string release = fetch.output();
        if (!fetch.wait(Clock::now() + 10s) || !fetch.succeeded()) {
            throw std::runtime_error("could not prepare Debian " + suite + "'s libibverbs");
        }
        // -N posts with ibv_wr_*, which depends on where libibverbs keeps a private field.
        for (const std::string options : {"", " -N -e"}) {
            const std::string command = "ibv_rc_pingpong -c -n 20 -s 100000" + options;
            const Pair pair = run_server_and_client(
                a(), command, b(),
                "/lab/userland/" + suite + "/run " + command + " " + quote(strix_address(a())));
            EXPECT_TRUE(succeeded(pair));
            EXPECT_TRUE(printed(pair.b, "20 iters"));
            EXPECT_EQ(pair.b.err, "");
        }
        return std::stoi(release);
    }
};

TEST_F(RdmaCore, LongServesAnOlderLayoutOfTheSameAbi) {
    EXPECT_EQ(ping_pong_from("bookworm"), 44);
}

TEST_F(RdmaCore, LongServesALaterAbi) {
    EXPECT_GE(ping_pong_from("forky"), 65);
}

}  // namespace
}  // namespace lab
