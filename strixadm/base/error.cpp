// SPDX-License-Identifier: GPL-2.0
#include "base/error.h"

#include <cerrno>
#include <system_error>

#include "base/text.h"

namespace strixadm {

std::string errno_text(int number) {
    return std::generic_category().message(number);
}

bool attempt(const std::function<void()>& step, const std::string& context) {
    try {
        step();
        return true;
    } catch (const Error& error) {
        warn("warning: " + context + error.what() + "; " + error.fix());
        return false;
    }
}

Error system_failure(const std::string& action, int number) {
    const std::string cause = "cannot " + action + ": " + errno_text(number);
    switch (number) {
        case EACCES:
        case EPERM:
            return {Exit::permission, cause, "run this with sudo, on the host itself"};
        case EROFS:
            return {Exit::failure, cause, "make that file system writable, or leave the container"};
        case ENOSPC:
        case EDQUOT:
            return {Exit::failure, cause, "free some space on that file system"};
        default:
            return {Exit::failure, cause, "look at `sudo dmesg` for the reason, then try again"};
    }
}

}  // namespace strixadm
