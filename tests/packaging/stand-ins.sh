# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Lets Debian's rpm and dnf work in a sandbox, whose RPM database starts empty: a repository of
# empty packages stands for what apt has installed, under the names that Fedora uses.

STAND_INS=/tmp/stand-ins

# stand_in -bb|-ba NAME VERSION [SPEC LINE...]
stand_in() {
    printf '%s\n' "Name: $2" "Version: $3" 'Release: 1' 'Summary: A stand-in' 'License: none' \
        '%description' '' "${@:4}" >"$STAND_INS/spec"
    rpmbuild --quiet "$1" --define "_topdir $STAND_INS" "$STAND_INS/spec"
}

stand_in_package() {
    printf '%s\n' "%package -n $1" 'Summary: A stand-in' "${@:2}" "%description -n $1" "%files -n $1"
}

debian_version() {
    dpkg-query -Wf '${source:Upstream-Version}' "$1"
}

make_stand_ins() {
    local verbs tarball libraries tools
    verbs=$(debian_version libibverbs1)
    tarball=rdma-core-$verbs.tar.gz
    mkdir -p "$STAND_INS/SOURCES"
    cp "/cache/rdma-core/trixie/rdma-core_$verbs.orig.tar.gz" "$STAND_INS/SOURCES/$tarball"
    # These are real, so that a package that needs a library or symbol version in vain is refused.
    libraries=$(find /usr/lib/*-linux-gnu -maxdepth 1 -type f -name '*.so.*' |
        /usr/lib/rpm/elfdeps --provides | grep -v IBVERBS_PRIVATE | sed 's/^/Provides: /')
    tools=$(sed 's/^/Provides: /' /src/packaging/rpm/build-requires.txt)
    stand_in -bb base 1 \
        "$(stand_in_package system "$libraries" 'Provides: /bin/sh /usr/bin/sh rtld(GNU_HASH)' \
            "Provides: dkms = $(debian_version dkms), shadow-utils, systemd-udev")" \
        "$(stand_in_package tools "$tools" 'Provides: ccache ninja-build util-linux findutils' \
            'Requires: libibverbs')"
    stand_in -ba rdma-core "$verbs" "$(stand_in_package libibverbs "Source: $tarball")"

    mkdir -p /etc/yum.repos.d /etc/dnf/vars
    echo 1 >/etc/dnf/vars/releasever
    # Fedora packages this plugin apart. It would republish what is installed as a repository.
    printf '%s\n' '[main]' enabled=0 >/etc/dnf/plugins/local.conf
    createrepo_c --quiet "$STAND_INS/RPMS"
    createrepo_c --quiet "$STAND_INS/SRPMS"
    printf '%s\n' '[stand-ins]' 'name=Stand-ins' "baseurl=file://$STAND_INS/RPMS" gpgcheck=0 \
        '[stand-ins-source]' 'name=Their source' "baseurl=file://$STAND_INS/SRPMS" enabled=0 \
        >/etc/yum.repos.d/stand-ins.repo
}

# Also makes the sandbox pass for a relative of Fedora, to build in.
stand_in_for_fedora() {
    make_stand_ins
    # Debian's flags let ccache reuse what it compiled for the .deb packages.
    echo "optflags: $(uname -m) $(dpkg-buildflags --get CPPFLAGS) $(dpkg-buildflags --get CXXFLAGS)" \
        >~/.rpmrc
    echo "%build_ldflags $(dpkg-buildflags --get LDFLAGS)" >~/.rpmmacros
    rm /etc/debian_version /etc/os-release
    printf '%s\n' ID=stand-in ID_LIKE=fedora VERSION_ID=1 >/etc/os-release
    rm -rf /cache/rdma-core/stand-in1
}
