// SPDX-License-Identifier: GPL-2.0
// Images that hold nothing of ours, under podman, toolbox, distrobox and docker.
#include "scenarios/containers.h"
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

// `prefix` is the command that runs a program in the container on host b.
void expect_pingpong(const Lab& lab, const Host& client, const std::string& prefix = kRun) {
    const Counts before = strix_counters(lab.b);
    const Pair pair =
        run_server_and_client(lab.a, "ibv_rc_pingpong", client,
                              prefix + "ibv_rc_pingpong " + quote(strix_address(lab.a)), 300s);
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

// What toolbox and distrobox expect of a login.
constexpr const char* kLogin = "export XDG_RUNTIME_DIR=/run/user/$UID SHELL=/bin/bash\n";
constexpr const char* kSpecification = "/run/cdi/strix-rdma.json";

class Containers : public ConnectedScenario {
    // Both tools give the user's own id to the container. Without fuse-overlayfs, podman would copy
    // the whole image to change the owners of its files.
    void prepare() override {
        ConnectedScenario::prepare();
        provide_programs(b(), {"podman-toolbox", "distrobox", "fuse-overlayfs", "fuse3"});
        provide_image(b(), "toolbox");
        b().output(R"(set -e
            modprobe fuse
            chmod 666 /dev/fuse
            systemd-tmpfiles --create /usr/lib/tmpfiles.d/toolbox.conf
            mkdir -p /run/dbus
            dbus-daemon --system --fork
            install -d -o tester -g tester -m 700 /run/user/1000)");
        user().output(R"(printf '%s\n' '[storage.options.overlay]' \
            'mount_program="/usr/bin/fuse-overlayfs"' >>~/.config/containers/storage.conf)");
    }

  protected:
    static Host user() { return b().as_user(); }
    static Result type(const std::string& command) { return user().run(kLogin + command, 600s); }
    static void expect_pingpong_in(const std::string& prefix) {
        expect_pingpong(lab(), user(), kLogin + prefix + " ");
    }
    static void expect_no_device_in(const std::string& prefix) {
        EXPECT_TRUE(failed_with(type(prefix + " ibv_devinfo"), "No IB devices found"));
    }
};

TEST_F(Containers, LongOneNameIsEnoughForRootlessPodman) {
    const std::string run = "podman run --rm --network host --device strix/rdma=all toolbox";
    expect_pingpong_in(run + " env -i PATH=/usr/bin");
    EXPECT_TRUE(printed(type("ulimit -S -l 64; strixadm run -- " + run +
                             " bash -c 'echo $(ulimit -l) $NCCL_IB_HCA /dev/infiniband/*'"),
                        "unlimited =strix0 /dev/infiniband/rdma_cm /dev/infiniband/uverbs0"));
}

TEST_F(Containers, LongAMemberOfTheGroupHasToKeepItsGroups) {
    const std::string run = "podman run --rm --network host --device strix/rdma=all ";
    b().output("strixadm access revoke tester && gpasswd --add tester rdma");
    EXPECT_FALSE(type(run + "toolbox ibv_devinfo | grep PORT_ACTIVE").ok());
    expect_pingpong_in(run + "--group-add keep-groups toolbox");
    b().output("gpasswd --delete tester rdma && strixadm access grant tester");
}

TEST_F(Containers, LongAStoppedContainerWithTheNodesIsEquipped) {
    const std::string create = "podman create --network host --stop-timeout 0 --name ";
    ASSERT_TRUE(succeeded(type(create + "bare toolbox true && " + create +
                               "old --device /dev/infiniband toolbox sleep infinity")));
    EXPECT_TRUE(failed_with(type("strixadm equip bare"), "made without /dev/infiniband"));
    EXPECT_TRUE(printed(type("strixadm equip old"), "has a copy"));
    ASSERT_TRUE(succeeded(type("podman start old")));
    expect_pingpong_in("podman exec old");
    EXPECT_TRUE(succeeded(type("podman rm --force bare old")));
}

TEST_F(Containers, LongToolbox) {
    const std::string run = "toolbox run --container tool";
    ASSERT_TRUE(succeeded(type("toolbox create --image localhost/toolbox tool")));
    expect_no_device_in(run);
    EXPECT_TRUE(printed(type(run + " $(strixadm env toolbox) ibv_devinfo"), "PORT_ACTIVE"));
    expect_pingpong_in("strixadm run -- " + run);
    EXPECT_TRUE(printed(type("strixadm equip tool"), "follows its upgrades"));
    EXPECT_TRUE(printed(type(run + " sh -c 'ibv_devinfo && ulimit -l'"), "unlimited"));
}

TEST_F(Containers, LongDistrobox) {
    const std::string enter = "distrobox enter box --";
    ASSERT_TRUE(
        succeeded(type("distrobox create $(strixadm env distrobox) --no-entry --yes "
                       "--image localhost/toolbox --name box")));
    ASSERT_TRUE(printed(type(enter + " ibv_devinfo"), "PORT_ACTIVE"));
    // Without the variable, it is like one that was made before strix-rdma was installed.
    expect_no_device_in("RDMAV_DRIVERS= " + enter);
    expect_pingpong_in("RDMAV_DRIVERS= strixadm run -- " + enter);
    EXPECT_TRUE(printed(type("strixadm equip box"), "follows its upgrades"));
    EXPECT_TRUE(printed(type("RDMAV_DRIVERS= " + enter + " ibv_devinfo"), "PORT_ACTIVE"));
}

// The image is one program and its libraries, because importing a whole one takes a guest minutes.
TEST_F(Containers, LongDocker) {
    provide_programs(b(), {"docker.io", "docker-cli", "containerd", "runc", "tini"});
    b().output(R"(echo '{"features": {"cdi": true}}' >/tmp/daemon.json)");
    const Job daemon = b().start(
        "dockerd --config-file /tmp/daemon.json --data-root /dev/shm/docker --group tester "
        "--bridge none --iptables=false --exec-opt native.cgroupdriver=cgroupfs");
    user().await("docker info", 300s);
    ASSERT_TRUE(succeeded(type(R"sh(program=/usr/bin/ibv_rc_pingpong
        tar -ch --no-recursion /usr/lib $program $(ldd $program | grep -o '/[^ ]*') |
            docker import - small)sh")));
    expect_pingpong_in(
        "strixadm run -- docker run --rm --network host --device strix/rdma=all "
        "--ulimit memlock=-1 small");

    ASSERT_TRUE(
        succeeded(type("docker create --name old --network host --device /dev/infiniband "
                       "small ibv_rc_pingpong " +
                       quote(strix_address(a())))));
    EXPECT_TRUE(printed(type("strixadm equip old"), "has a copy"));
    EXPECT_TRUE(succeeded(
        run_server_and_client(a(), "ibv_rc_pingpong", user(), "docker start --attach old", 300s)));
}

TEST_F(Containers, LongUdevRestoresTheSpecificationAndDownRemovesIt) {
    const std::string specification = kSpecification;
    b().output("rmmod strix_rdma && rm " + specification + " && modprobe strix_rdma");
    b().await("grep uverbs " + specification);
    strix_down(lab());
    EXPECT_FALSE(b().run("test -e " + specification).ok());
    strix_up(lab());
    expect_pingpong_in("podman run --rm --network host --device strix/rdma=all toolbox");
}

}  // namespace
}  // namespace lab
