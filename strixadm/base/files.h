// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace strixadm {

// An owned file descriptor.
class Fd {
  public:
    explicit Fd(int fd = -1) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    Fd(const Fd&) = delete;
    Fd& operator=(const Fd&) = delete;
    ~Fd();

    [[nodiscard]] int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }

  private:
    int fd_;
};

bool exists(const std::string& path);
// Whether permissions keep this user from reading it.
bool is_forbidden(const std::string& path);
// Whether its owner alone may use it. make_private() sees to that.
bool is_private(const std::string& path);
void make_private(const std::string& path);
std::string base_name(const std::string& path);
std::string parent_of(const std::string& path);

// These three answer with nothing if the path is gone or unreadable: devices and processes
// vanish at any moment. Entries are in natural order, so that "x.2" precedes "x.10".
std::vector<std::string> list_directory(const std::string& path);
std::string link_target(const std::string& path);
std::string resolve(const std::string& path);

// A small file's content, or nothing if it does not exist. Throws on any other failure.
std::optional<std::string> read_file(const std::string& path);

// A small file's content; empty on any failure.
std::string read_if_possible(const std::string& path);

// A sysfs attribute without its line end; empty if it cannot be read.
std::string read_attribute(const std::string& path);
void write_attribute(const std::string& path, std::string_view value);
// Returns the errno value, for a caller that knows what the driver means by it; 0 for success.
int try_write_attribute(const std::string& path, std::string_view value);

// Gives a file this content, atomically and durably. Does nothing if it has it already. The file
// keeps its owner, mode, ACL and security label; a new one gets the mode 0644.
void replace_file(const std::string& path, std::string_view content);

struct FileContent {
    std::string path;
    std::optional<std::string> content;  // none: no such file
    bool is_secret = false;              // it gets the mode 0600, whatever it had
};

// Replaces several files. All are written before any is replaced, so a full disk changes none.
void replace_files(const std::vector<FileContent>& files);

// An ordinary write, for a path that the user names: it may be a pipe or a device.
enum class IfExists { fail, overwrite };
void write_file(const std::string& path, std::string_view content, IfExists if_exists);

void remove_file(const std::string& path);
void make_directories(const std::string& path);

}  // namespace strixadm
