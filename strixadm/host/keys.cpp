// SPDX-License-Identifier: GPL-2.0
#include "host/keys.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace strixadm {
namespace {

using Bytes = std::array<unsigned char, 32>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Context = std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)>;

constexpr size_t secret_size = 16;

void require_openssl(bool success) {
    if (!success) {
        throw Error(Exit::failure, "OpenSSL refuses X25519 or SHA-256, which pairing needs",
                    "allow them in OpenSSL's configuration; its FIPS mode may forbid X25519");
    }
}

std::string to_hex(std::span<const unsigned char> bytes) {
    return fmt::format("{:02x}", fmt::join(bytes, ""));
}

bool is_key_text(std::string_view text) {
    return text.size() == 2 * Bytes().size() &&
           text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Key make_key(decltype(&EVP_PKEY_new_raw_public_key) make, std::string_view text) {
    Bytes bytes{};
    for (size_t at = 0; at < bytes.size(); ++at) {
        bytes.at(at) = parse_number<unsigned char>(text.substr(2 * at, 2), 16).value();
    }
    return {make(EVP_PKEY_X25519, nullptr, bytes.data(), bytes.size()), EVP_PKEY_free};
}

// OpenSSL fails if the result is zero, which it is for exactly the points of low order.
std::optional<Bytes> x25519(std::string_view private_key, std::string_view public_key) {
    const Key own = make_key(EVP_PKEY_new_raw_private_key, private_key);
    const Key theirs = make_key(EVP_PKEY_new_raw_public_key, public_key);
    const Context context(own ? EVP_PKEY_CTX_new(own.get(), nullptr) : nullptr, EVP_PKEY_CTX_free);
    Bytes shared{};
    size_t size = shared.size();
    if (!context || !theirs || EVP_PKEY_derive_init(context.get()) != 1 ||
        EVP_PKEY_derive_set_peer(context.get(), theirs.get()) != 1 ||
        EVP_PKEY_derive(context.get(), shared.data(), &size) != 1) {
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
    require_openssl(RAND_priv_bytes(bytes.data(), bytes.size()) == 1);
    KeyPair pair(host_id, to_hex(bytes));
    replace_files({{paths.private_key(), host_id + ' ' + pair.private_key_ + '\n', true}});
    return pair;
}

std::string KeyPair::public_key() const {
    const Key key = make_key(EVP_PKEY_new_raw_private_key, private_key_);
    Bytes bytes{};
    size_t size = bytes.size();
    require_openssl(key && EVP_PKEY_get_raw_public_key(key.get(), bytes.data(), &size) == 1);
    return to_hex(bytes);
}

// Both hosts must hash the same text, so it cannot change while the wire version stands.
std::string KeyPair::secret_with(const std::string& peer_id, const std::string& peer_key) const {
    const auto shared = x25519(private_key_, peer_key);
    require_openssl(shared.has_value());
    const std::string own = host_id_ + ' ' + public_key();
    const std::string theirs = peer_id + ' ' + peer_key;
    const std::string text = fmt::format("strix-rdma pairing 1 {} {} {}", to_hex(*shared),
                                         std::min(own, theirs), std::max(own, theirs));
    Bytes digest{};
    require_openssl(
        EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr) == 1);
    return to_hex(std::span(digest).first(secret_size));
}

bool is_public_key(std::string_view text) {
    // Any private key will do: X25519 makes each a multiple of the cofactor.
    return is_key_text(text) && x25519(std::string(text.size(), '1'), text).has_value();
}

}  // namespace strixadm
