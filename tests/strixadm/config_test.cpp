// SPDX-License-Identifier: GPL-2.0
#include "host/config.h"

#include <sys/acl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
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

// Each list's names, in one text.
std::string names_in(const std::string& line) {
    const Config config = parse_config(line, "file");
    std::vector<std::string> names = config.users;
    for (const StreamSetting& stream : config.streams) {
        names.push_back(stream.name);
    }
    return join(names, " ");
}

TEST(ConfigFile, AListGivesAllItsNames) {
    for (const std::string key : {"users = ", "streams = ", "upstream_streams = "}) {
        for (const char* list :
             {"alice,bob", "alice\tbob;", "\"alice; bob\"", "\"alice\" \"bob\"", "'alice','bob'",
              "alice \"bob\"", "alice bob # carol; dave", "alice bob; # carol",
              "alice bob ; carol's gone now", "'alice bob' # it's so"}) {
            EXPECT_EQ(names_in(key + list), "alice bob") << key << list;
        }
        EXPECT_EQ(names_in(key + "; alice"), "");
    }
}

TEST(ConfigFile, AListThatMayLoseANameIsRefusedWithItsCause) {
    for (const std::string key : {"users = ", "streams = ", "upstream_streams = "}) {
        for (const auto& [list, cause] : {std::pair{"alice; bob", "leaves \"bob\" out"},
                                          {"alice;bob", "semicolon"},
                                          {"alice ; bob", "semicolon"},
                                          {"alice ; bob ; carol # all", "semicolon"},
                                          {"alice; bob carol", "semicolon"},
                                          {"'alice'; 'bob'", "semicolon"},
                                          {"[alice, bob]", "\"[\" would be part of a name"},
                                          {"alice|bob", "\"|\" would be part of a name"}}) {
            const Error error = error_of([&] { parse_config("\n" + key + list, "file"); });
            EXPECT_EQ(error.code(), Exit::configuration) << key << list;
            EXPECT_TRUE(contains(error.what(), "file:2: "));
            EXPECT_TRUE(contains(error.what(), cause));
        }
    }
}

TEST(ConfigFile, AnUnbalancedQuoteIsNamed) {
    for (const char* line : {"users = \"alice bob", "users = alice bob'", "users = \"alice bob'",
                             "streams = 'a; b", "zero_copy = \"off # for now", "host_id = \""}) {
        EXPECT_TRUE(contains(error_of([&] { parse_config(line, "file"); }).what(),
                             "file:1: unbalanced quote"))
            << line;
    }
}

TEST(ConfigFile, ASemicolonsRemarkNeitherStopsTheBootNorBecomesAName) {
    EXPECT_EQ(parse_config("users = alice ; admin", "file", IfAmbiguous::warn).users,
              std::vector<std::string>{"alice"});
    EXPECT_TRUE(parse_config(update_config("users = ; admins", sample()), "file") == sample());
}

TEST(ConfigFile, EveryRewrittenFileKeepsItsModeOwnerAndAcl) {
    const FakeHost fake;
    const FakeHost peer;
    const Paths& paths = fake.host.paths;
    UpRequest request;
    request.user = "nobody";
    fake.up(request);
    connect(fake, peer);
    const auto permissions = [](const std::string& path) {
        struct stat status{};
        EXPECT_EQ(::stat(path.c_str(), &status), 0);
        acl_t acl = ::acl_get_file(path.c_str(), ACL_TYPE_ACCESS);
        char* text = ::acl_to_text(acl, nullptr);
        auto result = std::tuple(status.st_mode, status.st_uid, status.st_gid,
                                 std::string(text != nullptr ? text : ""));
        ::acl_free(text);
        ::acl_free(acl);
        return result;
    };
    std::map<std::string, decltype(permissions(""))> before;
    for (const auto& path :
         {paths.config(), paths.user_limits(), paths.peers(), paths.load_at_boot()}) {
        EXPECT_EQ(std::get<0>(permissions(path)) & ALLPERMS, 0644U);
        write_file(path, read_if_possible(path) + "# edited\n", IfExists::overwrite);
        ASSERT_EQ(::chmod(path.c_str(), 0640), 0);
        // Only root can give a file away, and not every file system has ACLs.
        EXPECT_EQ(::chown(path.c_str(), 1, 2) == 0, ::geteuid() == 0);
        acl_t acl = ::acl_from_text("u::rw,u:3:r,g::-,m::r,o::-");
        EXPECT_TRUE(::acl_set_file(path.c_str(), ACL_TYPE_ACCESS, acl) == 0 || errno == EOPNOTSUPP);
        ::acl_free(acl);
        before[path] = permissions(path);
    }
    request.user = "daemon";
    request.address = "10.78.0.1/30";
    fake.up(request);
    EXPECT_TRUE(contains(read_attribute(paths.peers()), "10.78.0.1"));
    for (const auto& [path, expected] : before) {
        EXPECT_EQ(permissions(path), expected) << path;
    }
    fake.down();
    EXPECT_EQ(permissions(paths.config()), before[paths.config()]);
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
