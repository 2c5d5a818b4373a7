# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Finds the source of the installed libibverbs: no package ships the headers that a provider needs.
# Source root.sh first.

# Prints a deb-src line for each of the distribution's own archives that apt uses.
rdma_core_sources() {
    local origin
    for origin in Debian Ubuntu; do
        # shellcheck disable=SC2016 # apt expands these
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
            "Origin: $origin" "Label: $origin" 'Component: main'
    done | sort -u
}

# Downloads the upstream tarball into a directory. The source lists are private ones, so that the
# machine's apt is left as it was.
rdma_core_download() (
    local dir=$1 version=$2 work options
    work=$(mktemp -d) || exit
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial" "$work/parts" "$dir"
    [[ -n $(rdma_core_sources) ]] || apt-get update -qq
    rdma_core_sources >"$work/sources.list"
    options=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
    cd "$work" || exit
    apt-get "${options[@]}" update
    # The archive may have replaced the installed revision by one with the same tarball.
    apt-get "${options[@]}" source --download-only --tar-only "rdma-core=$version" ||
        apt-get "${options[@]}" source --download-only --tar-only rdma-core || exit
    mv rdma-core_*.orig.tar.?z "$dir/"
)

# Prints the path of the tarball, which is cached under the distribution's code name.
rdma_core_tarball() {
    local dir=$STRIX_CACHE/rdma-core/$1 version pattern
    version=$(dpkg-query -Wf '${source:Version}' libibverbs-dev) || exit
    pattern="$dir/rdma-core_${version%-*}.orig.tar.?z"
    compgen -G "$pattern" >/dev/null || rdma_core_download "$dir" "$version" >&2 || true
    compgen -G "$pattern" || root_die "apt could not fetch the source of rdma-core $version;" \
        "get that release from the rdma-core project and name it with --rdma-core"
}
