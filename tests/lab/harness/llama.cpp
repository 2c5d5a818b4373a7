// SPDX-License-Identifier: GPL-2.0
#include "harness/llama.h"

#include <fmt/format.h>

#include "harness/process.h"

namespace lab {

// podman would take a guest longer to start than llama.cpp takes to run.
void llama_mount(const Host& host) {
    static const std::string image = output_of({"/src/tests/lab/llama/image"});
    host.output("image=" + quote(image) + R"(
        mountpoint -q /mnt && exit
        set -e
        modprobe loop
        mkdir /run/{image,changes,work}
        mount -t erofs -o ro,loop "$image" /run/image
        mount -t overlay -o lowerdir=/run/image,upperdir=/run/changes,workdir=/run/work root /mnt
        for directory in /dev /proc /sys; do mount --rbind $directory /mnt$directory; done)");
}

void llama_add_provider(const Host& host) {
    host.output(R"(cp --parents $(strixadm env podman | grep -oP -e '--volume=\K[^:]+') /mnt)");
}

std::string llama_server(const std::string& environment, const std::string& address,
                         unsigned port) {
    return fmt::format(
        "chroot /mnt env {} /usr/libexec/x86_64-linux-gnu/llama/bin/ggml-rpc-server -t 1 -H {} -p "
        "{}",
        environment, quote(address), port);
}

std::string llama_client(const std::string& environment, const std::string& servers,
                         const std::string& options, unsigned tokens) {
    return fmt::format(
        "chroot /mnt env {} llama-completion --rpc {} -ngl all {} -p hi -n {} "
        "-t 1 --temp 0 --no-display-prompt",
        environment, quote(servers), options, tokens);
}

}  // namespace lab
