# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Building inside the lab root. Source lab-root.sh first.

# shellcheck source=packaging/lib/rdma-core.sh
source "$STRIX_SOURCE/packaging/lib/rdma-core.sh"

# Every checkout is /src here, and file times say nothing about which one a tree was built from.
# So each has its own trees, and ccache shares the work between them by content.
LAB_TREES=/cache/trees/$(stat -c %d-%i-%W "$STRIX_SOURCE")
export CCACHE_DIR=/cache/ccache CCACHE_NOHASHDIR=1 CCACHE_BASEDIR=$LAB_TREES
LAB_DEBUG_KERNEL=/cache/debug-kernel

# Runs a step, showing its output only if it fails.
lab_quietly() {
    local output
    output=$("$@" 2>&1) && return
    printf '%s\n' "$output" >&2
    root_die "this failed: $*"
}

# Prints the kernel release of a series. "debug" is one too, once debug-kernel/build has made it.
lab_release() {
    if [[ $1 == debug ]]; then
        /src/tests/lab/debug-kernel/build && cat "$LAB_DEBUG_KERNEL/release"
        return
    fi
    awk -v series="$1" '$1 "" == series { print $2; found = 1 } END { exit !found }' /.kernels ||
        root_die "the lab has no Linux $1; it has ${LAB_SERIES[*]}"
}

# Prints the directory under which a kernel release has its usr/lib/modules.
lab_kernel_root() {
    [[ $1 != *-debug ]] || printf '%s' "$LAB_DEBUG_KERNEL/root"
}

# Prints a short digest of its input.
lab_digest() {
    sha256sum | cut -c 1-16
}

# Prints the name, kind and digest of every file under the given directories.
lab_list_files() {
    find "$@" \( -type f -o -type l \) -printf '%P %m %l\n' | sort
    find "$@" -type f -print0 | sort -z | xargs -0r sha256sum | cut -d' ' -f1
}

# Deletes all but the newest COUNT of the given paths.
lab_keep_newest() {
    local count=$1
    shift
    stat -c '%Y %n' "$@" | sort -rn | tail -n "+$((count + 1))" | cut -d' ' -f2- |
        xargs -rd '\n' rm -rf --one-file-system
}

# lab_configure TREE SOURCE [CMAKE OPTION...]
lab_configure() {
    local tree=$LAB_TREES/$1 source=$2
    shift 2
    mkdir -p "$tree"
    touch "$LAB_TREES"
    lab_keep_newest 8 /cache/trees/*
    [[ -e $tree/build.ninja ]] || lab_quietly flock "$tree.lock" cmake -S "$source" -B "$tree" \
        -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_{C,CXX}_FLAGS='-O2 -g1' \
        -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache "$@"
}

# lab_configure_project TREE [CMAKE OPTION...]
lab_configure_project() {
    local rdma_core
    rdma_core=$(rdma_core_tarball "$LAB_SUITE")
    lab_configure "$1" /src -DCMAKE_INSTALL_PREFIX=/usr -DSTRIX_WERROR=ON \
        -DSTRIX_RDMA_CORE_SOURCE="$rdma_core" "${@:2}"
}

# lab_build TREE [TARGET...]
lab_build() {
    local tree=$LAB_TREES/$1
    shift
    flock "$tree.lock" ninja -C "$tree" -j "$(nproc)" --quiet "$@" |
        sed '/^ninja: \(Entering\|no work\)/d' >&2
}

# Builds parts of the lab without the product, in $LAB_TREES/lab.
lab_build_alone() {
    lab_configure lab /src/tests/lab
    lab_build lab "$@"
}

# lab_make_module RELEASE DIRECTORY [MAKE ARGUMENT...]
# Builds a copy of kernel/ in DIRECTORY/kernel. Only files whose content changed get a new time.
lab_make_module() (
    local release=$1 copy=$2/kernel version
    shift 2
    [[ -d /src/kernel ]] || root_die "the checkout has no kernel/"
    mkdir -p "$copy"
    exec 8>"$copy.lock"
    flock 8
    # A file that left the checkout must not live on in the copy.
    (cd /src/kernel && find . -type f | sort) >"$copy.new"
    if [[ -e $copy.files ]]; then
        comm -23 "$copy.files" "$copy.new" | (cd "$copy" && xargs -rd '\n' rm -f)
    fi
    mv "$copy.new" "$copy.files"
    rsync --recursive --links --perms --checksum --exclude={'*.o','*.ko','.*'} /src/kernel/ "$copy/"
    version=$(sed -n 's/^project(.* VERSION \([0-9.]*\).*/\1/p' /src/CMakeLists.txt)
    echo "STRIX_VERSION := $version" >"$copy/version.mk"
    PATH=/usr/lib/ccache:$PATH make -s -j "$(nproc)" \
        -C "$(lab_kernel_root "$release")/usr/lib/modules/$release/build" M="$copy" "$@" modules >&2
)

# Builds the given targets, or else the whole project and all its tests, in $LAB_TREES/tests.
# shellcheck disable=SC2120 # only some of the scripts that source this name targets
lab_build_tests() {
    echo "Building the project and its tests" >&2
    lab_configure_project tests -DSTRIX_BUILD_TESTS=ON
    lab_build tests "$@"
}
