// SPDX-License-Identifier: GPL-2.0
// The installed provider under other Debian releases' libibverbs, against a host with the lab's.
#include "scenarios/tools.h"

namespace lab {
namespace {

// Returns the release of that suite's rdma-core.
int ping_pong_from(const Lab& lab, const std::string& suite) {
    const int release = std::stoi(prepare_for_guests("userland", suite));
    const std::string address = quote(strix_address(lab.a));
    // -N posts with ibv_wr_*, which depends on where libibverbs keeps a private field.
    for (const std::string options : {"", " -N -e"}) {
        const std::string command = "ibv_rc_pingpong -c -n 20 -s 100000" + options;
        const Pair pair = run_server_and_client(
            lab.a, command, lab.b, "/lab/userland/" + suite + "/run " + command + " " + address);
        EXPECT_TRUE(succeeded(pair));
        EXPECT_TRUE(printed(pair.b, "20 iters"));
        EXPECT_EQ(pair.b.err, "");
    }
    return release;
}

TEST_F(Tools, TheProviderServesAnOlderLayoutOfTheSameAbi) {
    EXPECT_EQ(ping_pong_from(lab(), "bookworm"), 44);
}

TEST_F(Tools, TheProviderServesALaterAbi) {
    EXPECT_GE(ping_pong_from(lab(), "forky"), 65);
}

}  // namespace
}  // namespace lab
