# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Copies of the checkout, which hold what a source tarball would.

version_of() {
    sed -n 's/^project(.* VERSION \([0-9.]*\).*/\1/p' "$1/CMakeLists.txt"
}

# The directory itself is kept, because packaging/build finds its build tree by it.
copy_source() {
    mkdir -p "$1"
    find "$1" -mindepth 1 -delete
    tar -C "$STRIX_SOURCE" --exclude=./{.git,.cache,'build*'} --no-wildcards-match-slash -c . |
        tar -C "$1" -x
}

copy_as_next_release() {
    local version
    copy_source "$1"
    version=$(version_of "$1")
    version=${version%.*}.$((${version##*.} + 1))
    sed -i "/^project(/s/VERSION [0-9.]*/VERSION $version/" "$1/CMakeLists.txt"
}
