// SPDX-License-Identifier: GPL-2.0
#include <future>

#include "fake_host.h"
#include "verbs/channel.h"
#include "verbs/pattern.h"

namespace strixadm {
namespace {

TEST(TestPattern, FindsAnySingleWrongByte) {
    const Pattern pattern(7);
    std::vector<std::byte> bytes(4200);
    pattern.fill(bytes, 3);
    EXPECT_EQ(pattern.first_mismatch(bytes, 3), std::nullopt);
    for (const size_t at : {0, 4, 5, 4095, 4096, 4199}) {
        bytes[at] ^= std::byte{0x10};
        EXPECT_EQ(pattern.first_mismatch(bytes, 3), at);
        bytes[at] ^= std::byte{0x10};
    }
}

TEST(TestPattern, ShowsMisplacedStaleAndUnwrittenData) {
    std::vector<std::byte> bytes(64);
    Pattern(7).fill(bytes, 4096);
    EXPECT_TRUE(Pattern(7).first_mismatch(bytes, 0));
    EXPECT_TRUE(Pattern(8).first_mismatch(bytes, 4096));
    for (size_t at = 0; at < bytes.size(); ++at) {
        const auto one = std::span(bytes).subspan(at, 1);
        EXPECT_FALSE(Pattern(7).first_mismatch(one, 4096 + at));
        EXPECT_TRUE(Pattern(7).inverse().first_mismatch(one, 4096 + at));
    }
}

TEST(SideChannel, ExchangesWordsAndNoticesTheOtherSideLeaving) {
    auto ends = Channel::pair();
    EXPECT_NE(ends.first.leads(), ends.second.leads());
    auto other = std::async(std::launch::async, [&ends] {
        Channel channel = std::move(ends.second);
        return channel.exchange(uint64_t{2});
    });
    EXPECT_EQ(ends.first.exchange(uint64_t{1} << 40), 2U);
    EXPECT_EQ(other.get(), uint64_t{1} << 40);
    EXPECT_EQ(error_of([&] { ends.first.check_open(); }).code(), Exit::selftest);
    EXPECT_EQ(error_of([&] { ends.first.meet_up(); }).code(), Exit::selftest);
}

}  // namespace
}  // namespace strixadm
