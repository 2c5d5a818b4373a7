// SPDX-License-Identifier: GPL-2.0
#include "host/keys.h"

#include <fmt/ranges.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

using Bytes = std::array<unsigned char, 32>;

constexpr size_t secret_size = 16;

void start_sodium() {
    if (sodium_init() < 0) {
        throw Error(Exit::failure, "libsodium, which pairing needs, cannot start",
                    "check that /dev/urandom can be read");
    }
}

std::string to_hex(std::span<const unsigned char> bytes) {
    return fmt::format("{:02x}", fmt::join(bytes, ""));
}

bool is_key_text(std::string_view text) {
    return text.size() == 2 * Bytes().size() &&
           text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Bytes from_hex(std::string_view text) {
    Bytes bytes{};
    sodium_hex2bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr, nullptr, nullptr);
    return bytes;
}

// libsodium fails if the result is zero, which it is for exactly the points of low order.
std::optional<Bytes> x25519(std::string_view private_key, std::string_view public_key) {
    Bytes shared{};
    start_sodium();
    if (crypto_scalarmult(shared.data(), from_hex(private_key).data(),
                          from_hex(public_key).data()) != 0) {
        return std::nullopt;
    }
    return shared;
}

}  // namespace

KeyPair::KeyPair(std::string host_id, std::string private_key)
    : host_id_(std::move(host_id)), private_key_(std::move(private_key)) {}

std::optional<KeyPair> KeyPair::load(const Paths& paths, const std::string& host_id) {
    const auto words = split(lower_case(read_file(paths.private_key()).value_or("")), " \t\r\n");
    if (words.size() != 2 || words[0] != host_id || !is_key_text(words[1])) {
        return std::nullopt;
    }
    return KeyPair(host_id, words[1]);
}

KeyPair KeyPair::create(const Paths& paths, const std::string& host_id) {
    Bytes bytes{};
    start_sodium();
    randombytes_buf(bytes.data(), bytes.size());
    KeyPair pair(host_id, to_hex(bytes));
    replace_files({{paths.private_key(), host_id + ' ' + pair.private_key_ + '\n', true}});
    return pair;
}

std::string KeyPair::public_key() const {
    Bytes bytes{};
    start_sodium();
    crypto_scalarmult_base(bytes.data(), from_hex(private_key_).data());
    return to_hex(bytes);
}

// Both hosts must hash the same text, so it cannot change while the wire version stands.
std::string KeyPair::secret_with(const std::string& peer_id, const std::string& peer_key) const {
    const auto shared = x25519(private_key_, peer_key);
    if (!shared) {
        throw Error(Exit::failure, "the public key of host " + peer_id + " is not a valid one",
                    "run 'sudo strixadm peer forget " + peer_id + "', and then 'sudo strixadm up'");
    }
    const std::string own = host_id_ + ' ' + public_key();
    const std::string theirs = peer_id + ' ' + peer_key;
    const std::string text = fmt::format("strix-rdma pairing 1 {} {} {}", to_hex(*shared),
                                         std::min(own, theirs), std::max(own, theirs));
    Bytes digest{};
    crypto_hash_sha256(digest.data(), reinterpret_cast<const unsigned char*>(text.data()),
                       text.size());
    return to_hex(std::span(digest).first(secret_size));
}

bool is_public_key(std::string_view text) {
    // Any private key will do: X25519 makes each a multiple of the cofactor.
    return is_key_text(text) && x25519(std::string(text.size(), '1'), text).has_value();
}

}  // namespace strixadm
