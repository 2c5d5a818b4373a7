// SPDX-License-Identifier: GPL-2.0
// An image that holds nothing of ours, under podman with only the options that `env` prints.
#include "scenarios/tools.h"

namespace lab {
namespace {

constexpr const char* kRun = "podman run --rm $(strixadm env podman) forky ";

// These settings make up for the guest: its root is an overlay, which cannot hold podman's own, and
// its commands belong to no login session.
void install_image(const Host& host) {
    const std::string store = prepare_for_guests("image", "forky");
    host.output(R"(mkdir -p ~/.config/containers && store=/dev/shm/containers-$UID &&
        settings=$( ((UID)) && echo ~/.config || echo /etc)/containers &&
        printf '[storage]\ndriver="overlay"\ngraphroot="%s"\nrunroot="%s-run"\n' $store $store \
            >$settings/storage.conf &&
        printf '[engine]\ncgroup_manager="cgroupfs"\nevents_logger="none"\n' \
            >$settings/containers.conf)");
    host.output("mkdir -p /dev/shm/containers-$UID && tar -C $_ -xf " + quote(store), 300s);
}

void expect_pingpong(const Lab& lab, const Host& client) {
    const Counts before = strix_counters(lab.b);
    const Pair pair =
        run_server_and_client(lab.a, "ibv_rc_pingpong", client,
                              kRun + ("ibv_rc_pingpong " + quote(strix_address(lab.a))), 180s);
    EXPECT_TRUE(succeeded(pair));
    EXPECT_TRUE(printed(pair.b, "1000 iters"));
    EXPECT_GE((strix_counters(lab.b) - before).sum("rdma_tx_bytes"), 1000U * 4096);
}

TEST_F(ToolsWithSystemd, LongAnUnmodifiedForkyContainerRunsPingpong) {
    install_image(b());
    const Result bare = b().run(
        "podman run --rm --network=host forky sh -c "
        "'cat /etc/os-release; ! ls /etc/libibverbs.d/strix* && ! ibv_devinfo'",
        120s);
    EXPECT_TRUE(printed(bare, "VERSION_CODENAME=forky"));
    expect_pingpong(lab(), b());
}

TEST_F(ToolsWithSystemd, LongARootlessContainerNeedsOnlyAGrant) {
    const Host user = b().as_user();
    b().output("strixadm access revoke tester");
    install_image(user);
    EXPECT_TRUE(
        failed_with(user.run(kRun + std::string("ibv_devinfo"), 120s), "Failed to open device"));
    b().output("strixadm access grant tester");
    expect_pingpong(lab(), user);
    EXPECT_EQ(user.output(kRun + std::string("sh -c 'ulimit -l'"), 120s), "unlimited");
}

}  // namespace
}  // namespace lab
