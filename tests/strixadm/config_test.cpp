// SPDX-License-Identifier: GPL-2.0
#include "host/config.h"

#include "base/files.h"
#include "fake_host.h"

namespace strixadm {
namespace {

Config sample() {
    return {true,     low_id, cidr("10.77.0.1/30"),        {"alice", "Bob"}, true,
            "direct", 1,      {{"ours"}, {"Theirs", true}}};
}

TEST(ConfigFile, SpellingMakesNoDifference) {
    const std::string text =
        "\xEF\xBB\xBF# mine\r\n\r\n  FORMAT=1\r\nEnabled\t=\xC2\xA0TRUE ; why not\r"
        "Host-Id = \"0123456789ABCDEF0123456789ABCDEF\"\naddress = 10.77.0.1/30# fixed\n"
        "users = alice,  Bob\nthunderbolt_net = Keep\nZero-Copy=DIRECT\n"
        "LANES=1\nStreams = OURS,\nupstream-streams = Theirs";
    EXPECT_TRUE(parse_config(text, "file") == sample());
}

TEST(ConfigFile, ErrorsNameTheLine) {
    for (const std::string line :
         {"adress = auto", "address = 10.0.0.0/24", "address = 10.0.0.1", "address = 10.0.0.1/32",
          "enabled = perhaps", "host_id = 12", "host_id = 00000000000000000000000000000000",
          "format = 2", "zero_copy = on", "users = *", "users = @wheel", "just words",
          "thunderbolt_net = auto"}) {
        const Error error =
            error_of([&] { parse_config("# one\r\nthunderbolt_net = auto\r\n" + line, "file"); });
        EXPECT_EQ(error.code(), Exit::configuration) << line;
        EXPECT_TRUE(contains(error.what(), "file:3: "));
    }
}

TEST(ConfigFile, Utf16IsNamed) {
    const std::string text{'\xff', '\xfe', 'f', '\0'};
    EXPECT_TRUE(contains(error_of([&] { parse_config(text, "file"); }).what(), "UTF-16"));
}

TEST(ConfigFile, UpdatesKeepTheUsersText) {
    const std::string text =
        update_config("# mine\nENABLED=no # for now\nUsers=alice,Bob\n", sample());
    EXPECT_TRUE(text.starts_with("# mine\nenabled = yes  # for now\nUsers=alice,Bob\n")) << text;
    EXPECT_TRUE(parse_config(text, "file") == sample());
    EXPECT_EQ(update_config(text, sample()), text);
}

TEST(ConfigFile, IsWrittenThroughALinkAndLeavesNoTemporary) {
    const FakeHost fake;
    const Paths& paths = fake.host.paths;
    fake.put("/managed/file", "");
    fake.symlink("/etc/strix-rdma/strix-rdma.conf", paths.at("/managed/file"));
    store_config(paths, sample());
    EXPECT_TRUE(load_config(paths) == sample());
    EXPECT_NE(link_target(paths.config()), "");
    EXPECT_EQ(list_directory(paths.at("/managed")), std::vector<std::string>{"file"});
}

}  // namespace
}  // namespace strixadm
