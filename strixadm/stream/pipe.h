// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "base/deadline.h"

namespace strixadm {

// Whole messages over one opening of a stream's node. Every failure throws.
class Pipe {
  public:
    Pipe() = default;
    Pipe(const Pipe&) = delete;
    Pipe& operator=(const Pipe&) = delete;
    virtual ~Pipe() = default;

    // Where to write the message that is sent next.
    virtual std::span<std::byte> send_buffer(size_t size) = 0;
    virtual void send(size_t size) = 0;
    // The next message, which must have that size. It is valid until the next call.
    virtual std::span<const std::byte> receive(size_t size) = 0;
    // Returns once the other end has all that was sent.
    virtual void finish() = 0;

    // How long the other end may keep this one waiting.
    Milliseconds timeout{30'000};
};

// By read() and write().
std::unique_ptr<Pipe> open_byte_pipe(const std::string& node);
// By pools whose slots hold `size` bytes.
std::unique_ptr<Pipe> open_pool_pipe(const std::string& node, size_t size);

}  // namespace strixadm
