# SPDX-License-Identifier: GPL-2.0
# The Debian side of the packages. CPack runs no debhelper, so the scripts here do its work.

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

strix_release_date(date "%a, %d %b %Y %T %z")
configure_file(deb/changelog.in changelog @ONLY)

# Gives a component the named control files from its directory here.
function(strix_deb_control component)
    string(TOUPPER ${component} upper)
    foreach(name IN LISTS ARGN)
        configure_file(deb/${component}/${name} deb/${component}/${name} @ONLY)
        list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/deb/${component}/${name})
    endforeach()
    set(CPACK_DEBIAN_${upper}_PACKAGE_CONTROL_EXTRA ${files} PARENT_SCOPE)
endfunction()

set(CPACK_DEBIAN_DKMS_PACKAGE_ARCHITECTURE all)
set(CPACK_DEBIAN_DKMS_PACKAGE_SECTION kernel)
set(CPACK_DEBIAN_DKMS_PACKAGE_DEPENDS "dkms (>= 3.0.10)")
set(CPACK_DEBIAN_DKMS_PACKAGE_RECOMMENDS "linux-headers-generic | linux-headers-amd64")
strix_deb_control(dkms postinst prerm)

# The package accepts only the releases that it serves. A dependency cannot name several ranges,
# so each gap between two becomes "below the gap or above it".
set(depends "")
foreach(range IN LISTS STRIX_PROVIDER_RELEASES)
    string(REGEX MATCH "([0-9]+)-([0-9]+)" range ${range})
    math(EXPR beyond "${CMAKE_MATCH_2} + 1")
    if(depends)
        string(APPEND depends " | ")
    endif()
    string(APPEND depends "libibverbs1 (>= ${CMAKE_MATCH_1}~), libibverbs1 (<< ${beyond}~)")
endforeach()
set(CPACK_DEBIAN_PROVIDER_PACKAGE_DEPENDS "${depends}")
set(CPACK_DEBIAN_PROVIDER_PACKAGE_SHLIBDEPS ON)
strix_deb_control(provider conffiles)

set(CPACK_DEBIAN_STRIXADM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_STRIXADM_PACKAGE_DEPENDS "passwd, udev")
strix_deb_control(strixadm conffiles postinst postrm)

set(same "(= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_GPU_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_GPU_PACKAGE_DEPENDS "strixadm ${same}")

set(CPACK_DEBIAN_META_PACKAGE_ARCHITECTURE all)
set(CPACK_DEBIAN_META_PACKAGE_SECTION metapackages)
set(CPACK_DEBIAN_META_PACKAGE_DEPENDS
    "strix-rdma-dkms ${same}, strix-rdma-provider ${same}, strixadm ${same}")
set(CPACK_DEBIAN_META_PACKAGE_RECOMMENDS ibverbs-utils)
