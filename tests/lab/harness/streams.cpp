// SPDX-License-Identifier: GPL-2.0
#include "harness/streams.h"

#include "harness/product.h"

namespace lab {

using namespace std::chrono_literals;

void strix_stream_add(const Lab& lab) {
    run_on_both(lab.a, lab.b, "strixadm stream add lab --wait=120 && strixadm up --wait", 240s)
        .checked();
}

std::string in_tree_stream_add(const Host& host, bool picks) {
    return host.output(std::string("picks=") + (picks ? "true" : "false") + R"sh(
        set -e
        modprobe thunderbolt_stream
        mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
        until service=$(compgen -G '/sys/bus/thunderbolt/drivers/thunderbolt_stream/*.*'); do
            sleep .2
        done
        dir=/sys/kernel/config/thunderbolt/stream/${service##*/}/lab
        mkdir -p "$dir"
        if $picks; then
            echo -1 >"$dir/in_hopid"
            echo -1 >"$dir/out_hopid"
        fi
        # It looks at the peer's HopIDs only when the directory is made.
        while (($(<"$dir/in_hopid") <= 0)); do
            rmdir "$dir"
            sleep .5
            mkdir "$dir"
        done
        echo "/dev/tbstream$(<$dir/index)" )sh");
}

void in_tree_stream_remove(const Host& host) {
    host.output("cd /sys/kernel/config/thunderbolt/stream && rmdir */lab */");
}

}  // namespace lab
