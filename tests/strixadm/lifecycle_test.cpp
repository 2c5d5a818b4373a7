// SPDX-License-Identifier: GPL-2.0
#include <sys/acl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "base/deadline.h"
#include "base/files.h"
#include "base/text.h"
#include "fake_host.h"
#include "host/access.h"
#include "host/lock.h"
#include "host/thunderbolt_net.h"

namespace strixadm {
namespace {

class Lifecycle : public testing::Test {
  public:
    [[nodiscard]] std::string module_id() const {
        return fake.get("/sys/devices/platform/strix_rdma/host_id");
    }
    [[nodiscard]] std::string module_log() const { return join(fake.module_log, ", "); }

    FakeHost fake;
    const Paths& paths = fake.host.paths;
    UpRequest request;
};

TEST_F(Lifecycle, UpIsRepeatableAndDownUndoesItButKeepsTheId) {
    request.user = "nobody";
    fake.put("/proc/sys/net/ipv6/conf/cable7/addr_gen_mode", "2");
    fake.up(request);
    const std::string id = module_id();
    const auto config = read_file(paths.config());
    EXPECT_TRUE(is_host_id(id));
    EXPECT_TRUE(fake.network.find(FakeHost::netdev)->up);
    EXPECT_EQ(fake.get("/proc/sys/net/ipv6/conf/cable7/addr_gen_mode"), "0");
    EXPECT_TRUE(contains(read_attribute(paths.load_at_boot()), "\nstrix_rdma"));
    EXPECT_TRUE(contains(read_attribute(paths.user_limits()), "nobody - memlock unlimited"));

    fake.up(request);
    EXPECT_EQ(read_file(paths.config()), config);
    EXPECT_EQ(module_log(), "load strix_rdma, load ib_uverbs, load rdma_ucm");

    fake.down();
    EXPECT_EQ(module_id(), "");
    for (const auto& file :
         {paths.load_at_boot(), paths.user_limits(), paths.thunderbolt_net_block()}) {
        EXPECT_FALSE(exists(file)) << file;
    }
    fake.up();
    EXPECT_EQ(module_id(), id);
}

TEST_F(Lifecycle, ApplyStartsALoadedModuleOnlyWhileEnabled) {
    fake.up();
    const std::string id = module_id();
    fake.host.modules->unload(our_module);
    fake.apply();
    EXPECT_FALSE(exists(paths.driver()));
    fake.host.modules->load(our_module);
    fake.apply();
    EXPECT_EQ(module_id(), id);

    fake.down();
    fake.host.modules->load(our_module);
    fake.apply();
    EXPECT_EQ(module_id(), "");
}

TEST_F(Lifecycle, PlanningAndAnIdleDownChangeNothing) {
    EXPECT_FALSE(plan_up(fake.host, request).steps.empty());
    fake.down();
    EXPECT_TRUE(list_directory(paths.root).empty());
}

TEST_F(Lifecycle, ARefusalChangesNothing) {
    fake.add_lan("192.168.1.5/24");
    request.address = "192.168.1.9/30";
    EXPECT_TRUE(contains(error_of([&] { fake.up(request); }).what(), "192.168.1.0/24"));
    request.address = "nonsense";
    EXPECT_EQ(error_of([&] { fake.up(request); }).code(), Exit::usage);
    fake.unloadable.insert(our_module);
    const Error error = error_of([&] { fake.up(); });
    EXPECT_EQ(error.code(), Exit::module);
    EXPECT_TRUE(contains(error.fix(), "mokutil --import /var/lib/"));
    EXPECT_TRUE(list_directory(paths.root).empty());
}

TEST_F(Lifecycle, TheZeroCopyModeIsStoredAndComesBackAtBoot) {
    const auto mode = [&] { return read_topology(paths).zero_copy; };
    request.zero_copy = "Direct";
    fake.up(request);
    EXPECT_EQ(mode(), "direct");
    fake.up();
    EXPECT_EQ(mode(), "direct");
    fake.host.modules->unload(our_module);
    fake.host.modules->load(our_module);
    EXPECT_EQ(mode(), "send");
    fake.apply();
    EXPECT_EQ(mode(), "direct");
    fake.put("/sys/devices/platform/strix_rdma/zero_copy", "off");
    fake.apply();
    EXPECT_EQ(mode(), "off") << "an event must not undo what root has written";
    request.zero_copy = "fast";
    EXPECT_EQ(error_of([&] { fake.up(request); }).code(), Exit::usage);
    EXPECT_EQ(load_config(paths).zero_copy, "direct");
}

TEST_F(Lifecycle, AModeThatTheModuleRefusesIsNotStored) {
    fake.up();
    fake.erase("/sys/devices/platform/strix_rdma/zero_copy");
    request.zero_copy = "off";
    EXPECT_EQ(error_of([&] { fake.up(request); }).code(), Exit::module);
    EXPECT_EQ(load_config(paths).zero_copy, "send");
}

TEST_F(Lifecycle, ANewHostIdReachesTheModule) {
    fake.up();
    const std::string id = module_id();
    request.new_host_id = true;
    fake.up(request);
    EXPECT_NE(module_id(), id);
    EXPECT_EQ(module_id(), load_config(paths).host_id);
}

TEST_F(Lifecycle, DownAndReloadListUsersAndNeedForce) {
    fake.up();
    fake.put("/proc/41/comm", "ping\033[2Jpong");
    fake.symlink("/proc/41/fd/3", "/dev/infiniband/uverbs3");
    fake.put("/proc/42/comm", "other-vendor");
    fake.symlink("/proc/42/fd/3", "/dev/infiniband/uverbs30");
    const Error error = error_of([&] { fake.down(); });
    EXPECT_EQ(error.code(), Exit::busy);
    EXPECT_STREQ(error.what(), "the device is in use by ping?[2Jpong (pid 41) on renamed");
    request.reload = true;
    EXPECT_EQ(error_of([&] { fake.up(request); }).code(), Exit::busy);
    EXPECT_TRUE(load_config(paths).enabled);
    fake.down(true);
    EXPECT_FALSE(exists(paths.driver()));
}

TEST_F(Lifecycle, AnUnconfiguredThunderboltNetGoesFirstAndComesBack) {
    fake.add_thunderbolt_net({cidr("169.254.3.4/16")});
    fake.up();
    EXPECT_TRUE(contains(module_log(), "unload thunderbolt_net, load ib_uverbs"));
    EXPECT_TRUE(thunderbolt_net::blocked(paths));
    EXPECT_TRUE(fake.udev_blocks_thunderbolt_net);
    fake.down();
    EXPECT_FALSE(fake.udev_blocks_thunderbolt_net);
    EXPECT_TRUE(module_log().ends_with("unload strix_rdma, load thunderbolt_net"));
    EXPECT_TRUE(fake.network.find("thunderbolt0")->up);
}

TEST_F(Lifecycle, AnAddressedThunderboltNetIsLeftAlone) {
    fake.add_thunderbolt_net({cidr("10.0.5.1/24")});
    EXPECT_TRUE(contains(join(fake.up().notes, "\n"), "thunderbolt0 has an address"));
    EXPECT_TRUE(fake.network.find("thunderbolt0")->up);
    EXPECT_FALSE(thunderbolt_net::blocked(paths));
}

TEST_F(Lifecycle, ThunderboltNetSettingsCountWithTheCableOut) {
    fake.put("/etc/network/interfaces", "# iface thunderbolt0 inet static");
    fake.up();
    EXPECT_TRUE(thunderbolt_net::blocked(paths));
    fake.put("/etc/systemd/network/cable.network", "[Match]\nName=thunderbolt0");
    fake.up();
    EXPECT_FALSE(thunderbolt_net::blocked(paths));
}

TEST_F(Lifecycle, OnlyOurNodeIsRestrictedAndGranted) {
    if (::geteuid() != 0) {
        GTEST_SKIP() << "giving a file to root needs root";
    }
    const std::string ours = paths.at("/dev/infiniband/uverbs3");
    const std::string other = paths.at("/dev/infiniband/uverbs0");
    fake.put("/dev/infiniband/uverbs3", "");
    fake.put("/dev/infiniband/uverbs0", "");
    ASSERT_EQ(::chmod(ours.c_str(), 0666) | ::chmod(other.c_str(), 0666), 0);
    const auto acl_of = [](const std::string& path) {
        acl_t acl = ::acl_get_file(path.c_str(), ACL_TYPE_ACCESS);
        char* text = ::acl_to_text(acl, nullptr);
        const std::string result = text != nullptr ? text : "";
        ::acl_free(text);
        ::acl_free(acl);
        return join(split(result, "\n"), " ");
    };
    if (acl_of(ours).empty()) {
        GTEST_SKIP() << "the temporary directory has no ACLs";
    }
    request.user = "nobody";
    fake.up(request);
    EXPECT_EQ(acl_of(ours), "user::rw- user:nobody:rw- group::rw- mask::rw- other::---");
    EXPECT_EQ(acl_of(other), "user::rw- group::rw- other::rw-");
}

TEST_F(Lifecycle, EventsDuringARunLeaveExactlyOneMoreRun) {
    std::optional<Lock> running = Lock::take_unless_queued(paths);
    ASSERT_TRUE(running);
    const auto event = [&] { return Lock::take_unless_queued(paths).has_value(); };
    auto first = std::async(std::launch::async, event);
    auto second = std::async(std::launch::async, event);
    const auto done = [](const std::future<bool>& run) {
        return run.wait_for(Milliseconds(10)) == std::future_status::ready;
    };
    for (const Deadline deadline(Seconds(20)); !done(first) && !done(second);) {
        ASSERT_FALSE(deadline.passed());
    }
    EXPECT_NE(done(first), done(second));
    running.reset();
    EXPECT_NE(first.get(), second.get());
}

}  // namespace
}  // namespace strixadm
