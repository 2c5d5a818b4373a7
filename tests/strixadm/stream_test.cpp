// SPDX-License-Identifier: GPL-2.0
// The stored streams. What they do to the kernel is for the lab's scenarios.
#include <algorithm>

#include "base/files.h"
#include "commands/commands.h"
#include "control/streams.h"
#include "fake_host.h"

namespace strixadm {
namespace {

class StreamSettings : public testing::Test {
  public:
    void add(const std::string& name, bool upstream = false) const {
        plan_stream_add(fake.host, parse_stream(name, upstream), false).run();
    }
    void put_node(const std::string& state, const std::string& files) const {
        fake.put("/sys/class/strix_stream/tbstream3/name", "files");
        fake.put("/sys/class/strix_stream/tbstream3/protocol", "native");
        fake.put("/sys/class/strix_stream/tbstream3/state", state);
        fake.put("/sys/class/strix_stream/tbstream3/files", files);
    }
    [[nodiscard]] std::string list(bool json) const {
        return output_of([&] { run_stream_list(fake.host, json); });
    }

    FakeHost fake;
    const Paths& paths = fake.host.paths;
};

TEST_F(StreamSettings, WaitForUpAndLeaveRdmaOneLane) {
    add("Files");
    add("files");
    add("Theirs", true);
    EXPECT_TRUE(fake.module_log.empty());
    EXPECT_TRUE(
        contains(read_attribute(paths.config()), "\nstreams = files\nupstream_streams = Theirs"));
    EXPECT_TRUE(contains(list(true), R"({"name":"files","protocol":"native","state":"down")"));
    EXPECT_EQ(load_config(paths).rdma_lanes(false), 1U);
    EXPECT_EQ(error_of([&] { add("files", true); }).code(), Exit::usage);
    for (const char* name : {"FILES", "Theirs"}) {
        plan_stream_remove(fake.host, name, false).run();
    }
    EXPECT_EQ(load_config(paths).rdma_lanes(false), 2U);
    EXPECT_EQ(error_of([&] { plan_stream_remove(fake.host, "files", false); }).code(), Exit::usage);
}

// The peer may be found at any moment, and the link would then keep both ring pairs.
TEST_F(StreamSettings, FewerLanesRestartALinkThatHasNoRingsYet) {
    fake.up();
    fake.module_log.clear();
    UpRequest request;
    request.lanes = "1";
    fake.up(request);
    EXPECT_EQ(std::ranges::count(fake.module_log, "unload strix_rdma"), 1);
}

TEST_F(StreamSettings, UpTakesBackRingsBeyondTheLimit) {
    UpRequest request;
    request.lanes = "1";
    fake.up(request);
    fake.plug_cable();
    fake.set_link("active");
    fake.module_log.clear();
    fake.up();
    EXPECT_EQ(std::ranges::count(fake.module_log, "unload strix_rdma"), 1);
}

TEST_F(StreamSettings, RefuseWhatIsNoName) {
    for (const char* name : {"", "a b", "../x", "-x", "x\n", "caf\xc3\xa9", "$(x)", "x;"}) {
        EXPECT_THROW(parse_stream(name, false), std::invalid_argument) << name;
    }
    EXPECT_THROW(parse_stream(std::string(32, 'x'), false), std::invalid_argument);
    EXPECT_THROW(parse_stream("ninechars", true), std::invalid_argument);
    EXPECT_TRUE(contains(
        error_of([] { parse_config("streams = a\nupstream_streams = a", "f"); }).what(), "f:2"));
}

TEST_F(StreamSettings, AFileWithoutTheirKeysOpensWhole) {
    const Config config = parse_config(
        "format = 1\nenabled = yes\nhost_id =\naddress = auto\nusers = a b\n"
        "thunderbolt_net = keep\nzero_copy = off\n",
        "f");
    EXPECT_EQ(config.users.size(), 2U);
    EXPECT_EQ(config.rdma_lanes(false), 2U);
    EXPECT_TRUE(config.streams.empty());
}

TEST_F(StreamSettings, OneThatIsOpenIsKeptAndItsUserNamed) {
    fake.up();
    put_node("ready", "1");
    fake.put("/proc/42/comm", "tar");
    fake.symlink("/proc/42/map_files/1000-2000", "/dev/tbstream3");
    EXPECT_TRUE(
        contains(error_of([&] { fake.down(); }).what(), "tar (pid 42) on the stream files"));
    EXPECT_EQ(error_of([&] { fake.up(); }).code(), Exit::busy);
    EXPECT_EQ(error_of([&] { plan_stream_remove(fake.host, "files", false); }).code(), Exit::busy);
}

TEST_F(StreamSettings, EachLackComesWithItsFix) {
    fake.up();
    for (const auto& [state, fix] : {std::pair{"no_peer", "stream add files` on the peer"},
                                     {"no_rings", "up --lanes 1"},
                                     {"peer_no_rings", "stream list` on the peer"},
                                     {"dead", "reboot"}}) {
        put_node(state, "0");
        EXPECT_TRUE(contains(list(false), fix));
    }
}

}  // namespace
}  // namespace strixadm
