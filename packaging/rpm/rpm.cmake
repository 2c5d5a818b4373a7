# SPDX-License-Identifier: GPL-2.0
# The RPM side of the packages, with Fedora's package names.

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_RELEASE_DIST ON)
set(CPACK_RPM_PACKAGE_LICENSE GPL-2.0-only)
set(CPACK_RPM_PACKAGE_GROUP "System Environment/Kernel")
set(CPACK_PACKAGE_RELOCATABLE OFF)
# The private symbol versions would tie the provider to every one of its ABIs at once.
set(CPACK_RPM_SPEC_MORE_DEFINE "%global __requires_exclude IBVERBS_PRIVATE
%global __provides_exclude libstrix_nhi
%global _build_id_links none
Packager: ${CPACK_PACKAGE_CONTACT}")

strix_release_date(date "%a %b %d %Y")
file(CONFIGURE OUTPUT rpm/changelog CONTENT
     "* ${date} ${CPACK_PACKAGE_CONTACT} - ${PROJECT_VERSION}-1\n- Release ${PROJECT_VERSION}.\n" @ONLY)
set(CPACK_RPM_CHANGELOG_FILE ${generated}/rpm/changelog)

# Directories that belong to other packages.
foreach(directory /etc/libibverbs.d ${limits_dir} /usr/src ${CMAKE_INSTALL_FULL_LIBDIR}/libibverbs
        /usr/lib/udev/rules.d /usr/lib/systemd/system /usr/lib/systemd/network /usr/share/man/man8
        /usr/share/bash-completion/completions /usr/share/zsh/site-functions
        /usr/share/zsh/vendor-completions)
    while(NOT directory STREQUAL "/")
        list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION ${directory})
        cmake_path(GET directory PARENT_PATH directory)
    endwhile()
endforeach()

# Makes a scriptlet of a Debian maintainer script. PROLOGUE turns rpm's argument into dpkg's.
function(strix_rpm_script component scriptlet script prologue)
    string(TOUPPER ${component} upper)
    file(READ ${generated}/deb/${component}/${script} text)
    string(REGEX REPLACE "^(#[^\n]*\n)+" "" text "${text}")
    string(REPLACE "%" "%%" text "${prologue}\n${text}")
    set(file ${generated}/rpm/${component}/${scriptlet})
    file(WRITE ${file} "${text}")
    set(CPACK_RPM_${upper}_${scriptlet}_SCRIPT_FILE ${file} PARENT_SCOPE)
endfunction()

set(CPACK_RPM_DKMS_PACKAGE_ARCHITECTURE noarch)
set(CPACK_RPM_DKMS_PACKAGE_REQUIRES "dkms >= 3.0.10")
set(CPACK_RPM_DKMS_PACKAGE_REQUIRES_PREUN dkms)
# rpm erases the old package after it installs the new one. A module built in %post would be lost
# to the old package's %preun whenever the versions are equal.
strix_rpm_script(dkms POST_TRANS postinst "set -- configure")
strix_rpm_script(dkms PRE_UNINSTALL prerm "set -- remove")

set(ranges "")
foreach(range IN LISTS STRIX_PROVIDER_RELEASES)
    string(REGEX MATCH "([0-9]+)-([0-9]+)" range ${range})
    math(EXPR beyond "${CMAKE_MATCH_2} + 1")
    list(APPEND ranges "(libibverbs >= ${CMAKE_MATCH_1} with libibverbs < ${beyond})")
endforeach()
list(JOIN ranges " or " CPACK_RPM_PROVIDER_PACKAGE_REQUIRES)
if(CPACK_RPM_PROVIDER_PACKAGE_REQUIRES MATCHES " or ")
    set(CPACK_RPM_PROVIDER_PACKAGE_REQUIRES "(${CPACK_RPM_PROVIDER_PACKAGE_REQUIRES})")
endif()
set(CPACK_RPM_PROVIDER_USER_FILELIST "%config(noreplace) /etc/libibverbs.d/strix_nhi.driver")

set(CPACK_RPM_STRIXADM_PACKAGE_REQUIRES systemd-udev)
set(CPACK_RPM_STRIXADM_PACKAGE_REQUIRES_POST shadow-utils)
set(CPACK_RPM_STRIXADM_USER_FILELIST "%config(noreplace) ${limits_dir}/90-strix-rdma.conf")
strix_rpm_script(strixadm POST_INSTALL postinst "set -- configure")
# rpm has no purge, so erasing the last copy is one.
strix_rpm_script(strixadm POST_UNINSTALL postrm "[ \"$1\" = 0 ] || exit 0\nset -- purge")

set(same "= ${PROJECT_VERSION}")
set(CPACK_RPM_GPU_PACKAGE_REQUIRES "strixadm ${same}")

set(CPACK_RPM_META_PACKAGE_ARCHITECTURE noarch)
set(CPACK_RPM_META_PACKAGE_REQUIRES
    "strix-rdma-dkms ${same}, strix-rdma-provider ${same}, strixadm ${same}")
set(CPACK_RPM_META_PACKAGE_SUGGESTS libibverbs-utils)

# The source RPM. It carries rdma-core's source, because a build service lets nothing be fetched.
file(STRINGS rpm/build-requires.txt requires)
list(JOIN requires ", " CPACK_RPM_BUILDREQUIRES)
set(CPACK_SOURCE_GENERATOR RPM)
set(CPACK_SOURCE_INSTALLED_DIRECTORIES ${PROJECT_SOURCE_DIR} /)
set(bundled "")
foreach(directory IN LISTS STRIX_PROVIDER_SOURCES)
    list(LENGTH bundled index)
    list(APPEND bundled rdma-core/${index})
    list(APPEND CPACK_SOURCE_INSTALLED_DIRECTORIES ${directory} /rdma-core/${index})
endforeach()
set(CPACK_RPM_SOURCE_PKG_BUILD_PARAMS "'-DSTRIX_RDMA_CORE_SOURCE=${bundled}'")
string(REGEX REPLACE "[][\\.*+?^$(){}|]" "\\\\\\0" top "${PROJECT_SOURCE_DIR}")
set(CPACK_SOURCE_IGNORE_FILES "/\\.git(/|$)" "^${top}/(\\.cache|build[^/]*)(/|$)"
    "^${top}/kernel(/.*)?${kbuild_output}")
set(CPACK_STRIX_SOURCE_SPEC ${CMAKE_CURRENT_SOURCE_DIR}/rpm/source.spec.in)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/source.cmake)
