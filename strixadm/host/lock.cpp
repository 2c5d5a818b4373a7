// SPDX-License-Identifier: GPL-2.0
#include "host/lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "base/deadline.h"
#include "base/error.h"

namespace strixadm {
namespace {

constexpr Seconds timeout(120);

// Private to root: whoever can open a lock file can hold it.
Fd open_lock_file(const std::string& path) {
    make_directories(parent_of(path));
    Fd file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file) {
        const int error = errno;
        throw system_failure("open " + path, error);
    }
    return file;
}

bool try_lock(const Fd& file) {
    if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (const int error = errno; error != EWOULDBLOCK) {
        throw system_failure("take the lock", error);
    }
    return false;
}

}  // namespace

Lock Lock::take(const Paths& paths) {
    const std::string path = paths.runtime() + "/lock";
    Fd file = open_lock_file(path);
    const Deadline deadline(timeout);
    while (!try_lock(file)) {
        if (deadline.passed()) {
            throw Error(Exit::busy, "another strixadm has held " + path + " for two minutes",
                        "find it with `lslocks`, and see `sudo dmesg` for what it waits on");
        }
        std::this_thread::sleep_for(Milliseconds(20));
    }
    return Lock(std::move(file));
}

std::optional<Lock> Lock::take_unless_queued(const Paths& paths) {
    const Fd queue = open_lock_file(paths.runtime() + "/queue");
    if (!try_lock(queue)) {
        return std::nullopt;
    }
    return take(paths);
}

}  // namespace strixadm
