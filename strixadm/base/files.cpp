// SPDX-License-Identifier: GPL-2.0
#include "base/files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <list>

#include "base/error.h"
#include "base/text.h"

namespace strixadm {
namespace {

namespace fs = std::filesystem;

constexpr size_t largest_file = size_t{1} << 20;

// Returns 0 or an errno value.
int read_all(const std::string& path, std::string& content) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file) {
        return errno;
    }
    std::array<char, 4096> block{};
    while (content.size() <= largest_file) {
        const ssize_t count = ::read(file.get(), block.data(), block.size());
        if (count <= 0) {
            return count == 0 ? 0 : errno;
        }
        content.append(block.data(), static_cast<size_t>(count));
    }
    return EFBIG;
}

bool write_all(const Fd& file, std::string_view content) {
    while (!content.empty()) {
        const ssize_t count = ::write(file.get(), content.data(), content.size());
        if (count < 0) {
            return false;
        }
        content.remove_prefix(static_cast<size_t>(count));
    }
    return true;
}

void sync_directory(const std::string& path) {
    const Fd directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    // Some file systems cannot sync a directory, and the file is in place either way.
    if (directory) {
        (void)::fsync(directory.get());
    }
}

// The ACL matters most: without it, the mode's group bits would give its mask to the owning group.
bool copy_extended_attributes(const std::string& from, const Fd& to) {
    constexpr const char* acl = "system.posix_acl_access";
    // A new file may have inherited one from its directory.
    (void)::fremovexattr(to.get(), acl);
    std::string names(XATTR_LIST_MAX, '\0');
    names.resize(std::max<ssize_t>(::listxattr(from.c_str(), names.data(), names.size()), 0));
    std::string value(XATTR_SIZE_MAX, '\0');
    for (const auto& name : split(names, {"\0", 1})) {
        // These two are signatures of the old content.
        if (name == "security.ima" || name == "security.evm") {
            continue;
        }
        const ssize_t size = ::getxattr(from.c_str(), name.c_str(), value.data(), value.size());
        if ((size < 0 || ::fsetxattr(to.get(), name.c_str(), value.data(), size, 0) != 0) &&
            name == acl) {
            return false;
        }
    }
    return true;
}

bool copy_permissions(const std::string& from, const Fd& to) {
    struct stat old{};
    if (::stat(from.c_str(), &old) != 0) {
        return errno == ENOENT && ::fchmod(to.get(), 0644) == 0;
    }
    return ::fchown(to.get(), old.st_uid, old.st_gid) == 0 && copy_extended_attributes(from, to) &&
           ::fchmod(to.get(), old.st_mode & ALLPERMS) == 0;
}

// A file's next content, in a temporary file beside it.
class Replacement {
  public:
    // Writes through a symbolic link: configuration managers use them.
    Replacement(const std::string& path, std::string_view content, bool is_secret)
        : path_(path),
          target_(exists(path) ? resolve(path) : path),
          temporary_(parent_of(target_) + "/.strixadm-XXXXXX") {
        make_directories(parent_of(target_));
        const Fd file(::mkostemp(temporary_.data(), O_CLOEXEC));
        // mkostemp() gives the mode 0600.
        if (!file || !write_all(file, content) ||
            (!is_secret && !copy_permissions(target_, file)) || ::fsync(file.get()) != 0) {
            const int error = errno;
            ::unlink(temporary_.c_str());
            throw system_failure("write " + path_, error);
        }
    }
    Replacement(const Replacement&) = delete;
    Replacement& operator=(const Replacement&) = delete;
    ~Replacement() { ::unlink(temporary_.c_str()); }

    void put_in_place() const {
        if (::rename(temporary_.c_str(), target_.c_str()) != 0) {
            const int error = errno;
            throw system_failure("write " + path_, error);
        }
        sync_directory(parent_of(target_));
    }

  private:
    std::string path_;
    std::string target_;
    std::string temporary_;
};

}  // namespace

Fd::~Fd() {
    if (fd_ >= 0) {
        ::close(fd_);
    }
}

bool exists(const std::string& path) {
    return ::access(path.c_str(), F_OK) == 0;
}

bool is_forbidden(const std::string& path) {
    return ::access(path.c_str(), R_OK) != 0 && errno == EACCES;
}

bool is_private(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

void make_private(const std::string& path) {
    if (!is_private(path) && ::chmod(path.c_str(), 0600) != 0) {
        const int error = errno;
        throw system_failure("restrict " + path, error);
    }
}

std::string base_name(const std::string& path) {
    return fs::path(path).filename();
}

std::string parent_of(const std::string& path) {
    return fs::path(path).parent_path();
}

std::vector<std::string> list_directory(const std::string& path) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
        return ::strverscmp(a.c_str(), b.c_str()) < 0;
    });
    return names;
}

std::string link_target(const std::string& path) {
    std::error_code error;
    return fs::read_symlink(path, error);
}

std::string resolve(const std::string& path) {
    std::error_code error;
    return fs::canonical(path, error);
}

std::optional<std::string> read_file(const std::string& path) {
    std::string content;
    const int error = read_all(path, content);
    if (error == ENOENT) {
        return std::nullopt;
    }
    if (error != 0) {
        throw system_failure("read " + path, error);
    }
    return content;
}

std::string read_if_possible(const std::string& path) {
    std::string content;
    return read_all(path, content) == 0 ? content : std::string();
}

std::string read_attribute(const std::string& path) {
    return std::string(trim(read_if_possible(path)));
}

int try_write_attribute(const std::string& path, std::string_view value) {
    // The line end lets an empty value reach the driver.
    const std::string line = std::string(value) + '\n';
    const Fd file(::open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    return file && write_all(file, line) ? 0 : errno;
}

void write_attribute(const std::string& path, std::string_view value) {
    if (const int error = try_write_attribute(path, value); error != 0) {
        throw system_failure("write " + path, error);
    }
}

void replace_file(const std::string& path, std::string_view content) {
    replace_files({{path, std::string(content)}});
}

void replace_files(const std::vector<FileContent>& files) {
    std::list<Replacement> replacements;
    for (const auto& [path, content, is_secret] : files) {
        if (content && read_file(path) != content) {
            replacements.emplace_back(path, *content, is_secret);
        }
    }
    for (const Replacement& replacement : replacements) {
        replacement.put_in_place();
    }
    for (const FileContent& file : files) {
        if (!file.content) {
            remove_file(file.path);
        }
    }
}

void write_file(const std::string& path, std::string_view content, IfExists if_exists) {
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    const Fd file(
        ::open(path.c_str(), flags | (if_exists == IfExists::fail ? O_EXCL : O_TRUNC), 0644));
    if (!file || !write_all(file, content)) {
        const std::string reason = errno_text(errno);
        throw Error(Exit::failure, "cannot write " + path + ": " + reason,
                    "name another file with --output");
    }
}

void remove_file(const std::string& path) {
    // On a read-only file system, unlink() fails with EROFS even for a file that is not there.
    if (!exists(path) && link_target(path).empty()) {
        return;
    }
    if (::unlink(path.c_str()) == 0) {
        sync_directory(parent_of(path));
    } else if (const int error = errno; error != ENOENT) {
        throw system_failure("remove " + path, error);
    }
}

void make_directories(const std::string& path) {
    std::error_code error;
    fs::create_directories(path, error);
    if (error) {
        throw system_failure("create " + path, error.value());
    }
}

}  // namespace strixadm
