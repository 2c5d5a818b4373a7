# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The lab root: Debian with the tools of packages.txt and one kernel of each series.

# shellcheck source=packaging/lib/root.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../../packaging/lib/root.sh"

LAB_SUITE=trixie
# The guests' provider serves this release's rdma-core too, for their containers.
LAB_LATER_SUITE=forky
LAB_SERIES=(6.12 7.2 7.3)

# Prints the newest release of a series that has both an image and headers. The signed image
# reaches the archive days after the headers do.
lab_newest_release() {
    local pattern="^linux-(image|headers)-${1//./\\.}\.[0-9]+(\+deb[0-9]+|-[0-9]+)?-amd64$"
    root_run lab apt-cache pkgnames linux- | grep -E "$pattern" |
        sed -E 's/^linux-(image|headers)-//' | sort -V | uniq -d | tail -n 1
}

# Records "SERIES RELEASE" lines in /.kernels. The choice stands as long as the root does.
lab_choose_kernels() {
    local series release chosen=
    root_apt lab update
    for series in "${LAB_SERIES[@]}"; do
        release=$(lab_newest_release "$series") || true
        [[ -n $release ]] || root_die "Linux $series has left Debian $LAB_SUITE and its" \
            "backports; replace it in tests/lab/lib/lab-root.sh and in the scenarios"
        chosen+="$series $release"$'\n'
    done
    printf '%s' "$chosen" >"$STRIX_CACHE/lab/.kernels"
}

lab_root_ensure() {
    local kernels=$STRIX_CACHE/lab/.kernels packages release
    root_ensure lab "$LAB_SUITE"
    # Under the root's lock, because apt refuses to run beside another command's.
    (
        flock 9
        [[ $(cut -d' ' -f1 "$kernels" 2>/dev/null | xargs) == "${LAB_SERIES[*]}" ]] ||
            lab_choose_kernels
    ) 9>"$STRIX_CACHE/lab.lock"
    mapfile -t packages < <(sed 's/#.*//' "$STRIX_SOURCE/tests/lab/packages.txt" | grep -oE '\S+')
    while read -r _ release; do
        packages+=("linux-image-$release" "linux-headers-$release")
    done <"$kernels"
    root_ensure lab "$LAB_SUITE" "${packages[@]}"
}

# Makes sure that the rest of the calling script runs inside the lab root. Pass it "$@".
lab_inside() {
    local script
    [[ -e /.kernels ]] && cd /src && return
    root_become "$@"
    lab_root_ensure
    script=$(realpath --relative-to="$STRIX_SOURCE" "$0")
    root_run lab "/src/$script" "$@"
    exit
}

# Builds the packages, unless the given lab options or $STRIX_LAB_PACKAGES do without them. They
# have a root of their own, so call this before lab_inside.
lab_build_packages() {
    local kind=${STRIX_LAB_PACKAGES:-debs} status=0 argument previous=
    [[ -e /.kernels ]] && return
    for argument; do
        [[ $previous != --packages ]] || kind=$argument
        case $argument in
        --dev | --quick | --debug-kernel | --no-packages | --help | -h) kind=none ;;
        --packages=*) kind=${argument#*=} ;;
        esac
        previous=$argument
    done
    [[ $kind == debs ]] || return 0
    # Making the lab root keeps only one CPU busy. Both roots need these, and apt runs only once.
    root_host_packages "${ROOT_TOOLS[@]}"
    lab_root_ensure &
    "$STRIX_SOURCE/packaging/build" --suite "$LAB_SUITE" --also "$LAB_LATER_SUITE" >&2 || status=$?
    wait $! && return "$status"
}
