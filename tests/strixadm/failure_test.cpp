// SPDX-License-Identifier: GPL-2.0
// What `down` achieves, and what other commands leave, when something goes wrong.
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "fake_host.h"

namespace strixadm {
namespace {

// While one exists, files can be made and removed but not written, as on a full disk.
class NoSpace {
  public:
    NoSpace() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
        ::getrlimit(RLIMIT_FSIZE, &before_);
        const rlimit none{0, before_.rlim_max};
        ::setrlimit(RLIMIT_FSIZE, &none);
    }
    NoSpace(const NoSpace&) = delete;
    NoSpace& operator=(const NoSpace&) = delete;
    ~NoSpace() {
        ::setrlimit(RLIMIT_FSIZE, &before_);
        (void)std::signal(SIGXFSZ, handler_);
    }

  private:
    void (*handler_)(int);
    rlimit before_{};
};

class Failure : public testing::Test {
  public:
    Failure() { connect(a, b); }

    // Not even root can then write or remove that file.
    void obstruct(const std::string& path) const {
        std::filesystem::remove(path);
        make_directories(path);
    }

    // As if something loaded the module, and udev ran `strixadm apply`.
    [[nodiscard]] bool starts_by_itself() const {
        a.host.modules->load(our_module);
        error_of([&] { a.apply(); });
        return read_topology(paths).up();
    }

    // All that a command may change.
    [[nodiscard]] std::map<std::string, std::string> state() const {
        std::map<std::string, std::string> facts;
        for (const auto& entry : std::filesystem::recursive_directory_iterator(paths.root)) {
            const std::string path = entry.path().string().substr(paths.root.size());
            if (entry.is_regular_file() && (path.starts_with("/etc") || path.starts_with("/var"))) {
                facts[path] = a.get(path);
            }
        }
        const Topology topology = read_topology(paths);
        facts["module"] = topology.module_version + ' ' + topology.host_id + ' ' +
                          topology.zero_copy + ' ' + std::to_string(topology.max_lanes);
        for (const Interface& interface : a.network.interfaces) {
            facts[interface.name] = interface.up ? "up" : "down";
        }
        facts["addresses"] = a.addresses();
        return facts;
    }

    void expect_no_change(const std::function<void()>& command) const {
        const auto before = state();
        EXPECT_NE(error_of(command).code(), Exit::ok);
        EXPECT_EQ(state(), before);
    }

    FakeHost a{low_id};
    FakeHost b{high_id};
    const Paths& paths = a.host.paths;
    UpRequest request;
};

TEST_F(Failure, DownIgnoresMistakesInTheConfigurationAndKeepsThem) {
    const std::string good = read_attribute(paths.config());
    for (const std::string mistake : {"zero_cpy = off", "users = 'alice", "enabled = yes", "?"}) {
        a.put("/etc/strix-rdma/strix-rdma.conf", good + '\n' + mistake);
        a.down();
        EXPECT_FALSE(exists(paths.driver())) << mistake;
        EXPECT_FALSE(exists(paths.load_at_boot()));
        const std::string text = read_attribute(paths.config());
        EXPECT_TRUE(text.ends_with(mistake == "enabled = yes" ? "enabled = no" : mistake));
        a.put("/etc/strix-rdma/strix-rdma.conf", text.substr(0, text.rfind('\n')));
        EXPECT_FALSE(starts_by_itself());
        a.up();
    }
}

TEST_F(Failure, DownStaysDownOnAFullDiskUntilUp) {
    {
        const NoSpace full;
        a.down();
    }
    EXPECT_FALSE(exists(paths.driver()));
    EXPECT_FALSE(exists(paths.load_at_boot()));
    EXPECT_FALSE(exists(paths.thunderbolt_net_block()));
    a.erase("/run");
    EXPECT_FALSE(starts_by_itself());
    a.up();
    a.host.modules->unload(our_module);
    EXPECT_TRUE(starts_by_itself());
}

TEST_F(Failure, DownSaysSoIfNothingCanKeepItDownAtTheNextBoot) {
    obstruct(paths.load_at_boot());
    a.erase("/var/lib");
    a.put("/var/lib", "");
    const Error error = error_of([&] {
        const NoSpace full;
        a.down();
    });
    EXPECT_TRUE(contains(error.what(), "until the next boot"));
    EXPECT_FALSE(exists(paths.driver()));
    EXPECT_FALSE(starts_by_itself());
}

TEST_F(Failure, DownWithAModuleThatWillNotUnload) {
    a.pinned.insert(our_module);
    expect_no_change([&] { a.down(); });
    EXPECT_EQ(error_of([&] { a.down(true); }).code(), Exit::busy);
    a.apply();
    EXPECT_FALSE(a.network.find(FakeHost::netdev)->up);
    EXPECT_FALSE(exists(paths.load_at_boot()));
    EXPECT_FALSE(load_config(paths).enabled);
}

TEST_F(Failure, AFileThatCannotBeWrittenChangesNothingAndLeavesTheLinkAlone) {
    obstruct(paths.user_limits());
    a.module_log.clear();
    request.zero_copy = "direct";
    request.lanes = "1";
    request.user = "nobody";
    expect_no_change([&] { a.up(request); });
    expect_no_change([&] { plan_grant(a.host, "nobody").run(); });
    EXPECT_TRUE(a.module_log.empty());
}

TEST_F(Failure, AFirstUpThatFailsLateLeavesTheHostDown) {
    a.down();
    a.erase("/etc");
    a.add_thunderbolt_net({});
    a.unloadable.insert("ib_uverbs");
    request.user = "nobody";
    expect_no_change([&] { a.up(request); });
}

TEST_F(Failure, AnUpThatFailsAfterItsRestartBringsTheOldSettingsBack) {
    a.put("/sys/devices/platform/strix_rdma/zero_copy", "off");
    a.put("/sys/module/thunderbolt_net/initstate", "live");
    a.pinned.insert("thunderbolt_net");
    request.zero_copy = "direct";
    request.lanes = "1";
    request.address = "10.78.0.1/30";
    request.new_host_id = true;
    expect_no_change([&] { a.up(request); });
}

TEST_F(Failure, ReloadKeepsAModuleThatItCouldNotLoadAgain) {
    a.built.clear();
    a.unloadable.insert(our_module);
    request.reload = true;
    expect_no_change([&] { a.up(request); });
}

TEST_F(Failure, AStreamThatCannotBeEndedStaysConfigured) {
    Config config = load_config(paths);
    config.streams = {{"files"}};
    store_config(paths, config);
    a.put("/sys/class/strix_stream/tbstream3/name", "files");
    obstruct(paths.streams() + "/remove");
    expect_no_change([&] { plan_stream_remove(a.host, "files", false).run(); });
}

}  // namespace
}  // namespace strixadm
