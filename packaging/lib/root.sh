# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Cached Debian roots. Source this file; its functions need root.
#
#   root_ensure NAME SUITE [PACKAGE...]   make the root, or top it up; instant when up to date
#   root_run NAME COMMAND...              run in it, with the checkout at /src (the working
#                                         directory) and the cache at /cache
#
# The root lives at $STRIX_CACHE/NAME. Source packages are available in it, and SUITE-backports if
# that exists; name a backport as PACKAGE/SUITE-backports.

STRIX_CACHE=${STRIX_CACHE:-/var/cache/strix-rdma}
STRIX_SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
ROOT_TOOLS=(mmdebstrap debian-archive-keyring)

root_die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Starts the calling script again under sudo unless it is root already. Pass it "$@".
root_become() {
    ((EUID == 0)) && return
    command -v sudo >/dev/null || root_die "this needs root, and sudo is not installed"
    exec sudo --preserve-env="$(compgen -e STRIX_ | paste -sd, -),CI" -- "$0" "$@"
}

# Installs those of the named packages that this machine lacks.
root_host_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt-get update -qq || echo "apt-get update failed in part; trying with the lists at hand" >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

root_listed_mirror() {
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# Prints the Debian mirror that this machine's apt uses, or $STRIX_MIRROR.
root_mirror() {
    local mirror=${STRIX_MIRROR:-$(root_listed_mirror)}
    if [[ -z $mirror ]]; then
        apt-get update -qq >&2 || true
        mirror=$(root_listed_mirror)
    fi
    # Cloud images name a file that lists their mirrors.
    if [[ $mirror == mirror+file:* ]]; then
        mirror=${mirror#mirror+file:}
        mirror=$(awk '/^[a-z]/ { print $1; exit }' "${mirror%/}")
    fi
    [[ -n $mirror ]] || root_die "apt knows no Debian mirror here; name one in STRIX_MIRROR"
    printf '%s\n' "$mirror"
}

# The root must reach the mirror the way this machine does.
root_apt_settings() {
    apt-config dump | grep -E '^Acquire::(Check-|https?::Proxy)' || true
    printf '%s\n' 'APT::Install-Recommends "false";' 'Acquire::Languages "none";' \
        'Acquire::Retries "3";' 'Dpkg::Use-Pty "false";'
}

root_dpkg_settings() {
    printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/man/*' \
        'path-exclude=/usr/share/info/*' 'path-exclude=/usr/share/locale/*'
}

# Prints the source line of a suite's backports, unless the mirror says that it has none.
root_backports() {
    local mirror=$1 suite=$2-backports work answer
    work=$(mktemp -d)
    answer=$(/usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file \
        "${mirror%/}/dists/$suite/InRelease" "$work/InRelease" 2>&1) || true
    rm -rf "$work"
    [[ $answer == *' 404 '* ]] || echo "deb $mirror $suite main"
}

root_create() {
    local dir=$STRIX_CACHE/$1 suite=$2 mirror backports
    root_host_packages "${ROOT_TOOLS[@]}"
    mirror=$(root_mirror) || exit
    backports=$(root_backports "$mirror" "$suite")
    echo "Making a Debian $suite root in $dir" >&2
    rm -rf --one-file-system "$dir"
    unshare --mount mmdebstrap --quiet --mode=root --variant=apt \
        --include=ca-certificates,eatmydata \
        --aptopt="$(root_apt_settings)" --dpkgopt="$(root_dpkg_settings)" "$suite" "$dir" \
        "deb $mirror $suite main" "deb-src $mirror $suite main" \
        ${backports:+"$backports"} >&2 || root_die "could not make $dir"
    # Nothing that gets installed may start a service on this machine.
    printf '#!/bin/sh\nexit 101\n' >"$dir/usr/sbin/policy-rc.d"
    chmod +x "$dir/usr/sbin/policy-rc.d"
    mkdir -p "$dir/src" "$dir/cache"
    echo "$suite" >"$dir/.suite"
}

# Runs apt-get in a root, showing its output only if it fails.
root_apt() {
    local name=$1 log=$STRIX_CACHE/$1.apt.log
    shift
    root_run "$name" env DEBIAN_FRONTEND=noninteractive INITRD=No \
        eatmydata apt-get -y "$@" >"$log" 2>&1 </dev/null && return
    tail -n 40 "$log" >&2
    root_die "apt-get $1 failed in $STRIX_CACHE/$name; the whole log is $log"
}

root_top_up() {
    local name=$1 dir=$STRIX_CACHE/$1 missing
    shift
    touch -a "$dir/.packages"
    mapfile -t missing < <(printf '%s\n' "$@" | grep -vxF -e '' -f "$dir/.packages")
    ((${#missing[@]})) || return 0
    echo "Installing ${#missing[@]} packages in $dir" >&2
    root_run "$name" dpkg --configure -a >&2 # after an interrupted run
    root_apt "$name" update
    root_apt "$name" install "${missing[@]}"
    root_run "$name" apt-get clean
    printf '%s\n' "${missing[@]}" >>"$dir/.packages"
}

root_ensure() {
    local name=$1 suite=$2
    shift 2
    ((EUID == 0)) || root_die "making a Debian root needs root; run this with sudo"
    mkdir -p "$STRIX_CACHE"
    (
        flock 9
        [[ $(cat "$STRIX_CACHE/$name/.suite" 2>/dev/null) == "$suite" ]] ||
            root_create "$name" "$suite"
        root_top_up "$name" "$@"
    ) 9>"$STRIX_CACHE/$name.lock"
}

# The half of root_run that is inside the private mount namespace.
root_enter() {
    local dir=$1 source=$2 cache=$3 variable kept=()
    shift 3
    set -e
    # Making the root a mount point lets what runs in it make namespaces of its own.
    mount --bind "$dir" "$dir"
    mount -t proc proc "$dir/proc"
    mount --rbind /dev "$dir/dev"
    mount -t sysfs -o ro sysfs "$dir/sys" 2>/dev/null || mount --rbind /sys "$dir/sys"
    mount --bind "$source" "$dir/src"
    mount --bind "$cache" "$dir/cache"
    cmp -s /etc/resolv.conf "$dir/etc/resolv.conf" ||
        cp --remove-destination /etc/resolv.conf "$dir/etc/resolv.conf" 2>/dev/null || true
    for variable in $(compgen -e); do
        case $variable in
        STRIX_* | GTEST_* | CTEST_* | CI | TERM | http_proxy | https_proxy | no_proxy)
            kept+=("$variable=${!variable}")
            ;;
        esac
    done
    exec chroot "$dir" /usr/bin/env -i -C /src "${kept[@]}" STRIX_CACHE=/cache HOME=/root \
        LANG=C.UTF-8 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

root_run() {
    local dir=$STRIX_CACHE/$1
    shift
    unshare --mount bash -c "$(declare -f root_enter)"'; root_enter "$@"' root_run \
        "$dir" "$STRIX_SOURCE" "$STRIX_CACHE" "$@"
}
