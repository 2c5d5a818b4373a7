# SPDX-License-Identifier: GPL-2.0
# What the packages hold besides the programs, and how CPack makes them.

# DKMS and PAM look in fixed places, whatever the prefix.
set(dkms_dir /usr/src/strix-rdma-${PROJECT_VERSION})
set(limits_dir /etc/security/limits.d)
set(generated ${CMAKE_CURRENT_BINARY_DIR})
set(executable OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# What a Kbuild run in the checkout leaves behind.
set(kbuild_output
    "/(\\.[^/]*|[^/]*\\.(o|ko|mod|mod\\.c|order|symvers)|features\\.h|version\\.mk)$")

configure_file(${PROJECT_SOURCE_DIR}/dkms.conf dkms.conf @ONLY)
file(CONFIGURE OUTPUT version.mk CONTENT "STRIX_VERSION := ${PROJECT_VERSION}\n")
install(FILES ${generated}/dkms.conf DESTINATION ${dkms_dir} COMPONENT dkms)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/kernel DESTINATION ${dkms_dir} COMPONENT dkms
    REGEX "${kbuild_output}" EXCLUDE
    REGEX "/probe/(run|toolchain)$" PERMISSIONS ${executable})
install(FILES ${generated}/version.mk DESTINATION ${dkms_dir}/kernel COMPONENT dkms)

configure_file(${PROJECT_SOURCE_DIR}/udev/90-strix-rdma.rules.in 90-strix-rdma.rules @ONLY)
configure_file(systemd/strix-rdma-apply@.service.in strix-rdma-apply@.service @ONLY)
install(FILES ${generated}/90-strix-rdma.rules DESTINATION lib/udev/rules.d COMPONENT strixadm)
set(wait_online strix-rdma-wait-online.service)
configure_file(systemd/${wait_online}.in ${wait_online} @ONLY)
set(save_mtu strix-rdma-save-mtu.service)
configure_file(systemd/${save_mtu}.in ${save_mtu} @ONLY)
install(FILES
    ${generated}/strix-rdma-apply@.service ${generated}/${wait_online} ${generated}/${save_mtu}
    DESTINATION lib/systemd/system COMPONENT strixadm)
# A link in the package enables the unit whatever the distribution's presets say, and on upgrades too.
file(MAKE_DIRECTORY ${generated}/wants)
file(CREATE_LINK ../${wait_online} ${generated}/wants/${wait_online} SYMBOLIC)
install(FILES ${generated}/wants/${wait_online}
    DESTINATION lib/systemd/system/network-online.target.wants COMPONENT strixadm)
install(FILES limits.conf DESTINATION ${limits_dir} RENAME 90-strix-rdma.conf COMPONENT strixadm)

set(doc_dir ${CMAKE_INSTALL_DATADIR}/doc)
install(FILES ${PROJECT_SOURCE_DIR}/docs/strixadm.md
    DESTINATION ${doc_dir}/strixadm COMPONENT strixadm)
foreach(page checks configuration json network programs)
    install(FILES ${PROJECT_SOURCE_DIR}/docs/reference/${page}.md
        DESTINATION ${doc_dir}/strixadm/reference COMPONENT strixadm)
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/docs/reference/install.md
    DESTINATION ${doc_dir}/strix-rdma COMPONENT meta)
if(STRIX_PORTABLE)
    install(FILES /usr/share/doc/libsodium-dev/copyright RENAME copyright.libsodium
        DESTINATION ${doc_dir}/strixadm COMPONENT strixadm)
endif()

set(CPACK_PACKAGE_CONTACT
    "strix-rdma maintainers <maintainers@users.noreply.strixrdma.example>")
set(CPACK_PACKAGE_VENDOR "strix-rdma maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA between two hosts over a USB4 cable")
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${executable})
set(CPACK_STRIP_FILES ON)
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/stage.cmake)

# Formats the date of this version for a changelog. Today's would make every build differ.
function(strix_release_date result format)
    execute_process(COMMAND env LC_ALL=C date --utc --date=${STRIX_RELEASE_DATE} +${format}
        OUTPUT_VARIABLE date OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set(${result} "${date}" PARENT_SCOPE)
endfunction()

# Names and describes the package of an install component, for every package format.
macro(strix_package component name description)
    string(TOUPPER ${component} upper)
    list(APPEND CPACK_COMPONENTS_ALL ${component})
    set(CPACK_DEBIAN_${upper}_PACKAGE_NAME ${name})
    set(CPACK_RPM_${upper}_PACKAGE_NAME ${name})
    set(CPACK_COMPONENT_${upper}_DESCRIPTION "${description}")
    install(FILES copyright ${generated}/changelog ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION ${doc_dir}/${name} COMPONENT ${component})
endmacro()

strix_package(dkms strix-rdma-dkms
    "The source of the kernel module, which DKMS builds for each kernel.")
strix_package(strixadm strixadm
    "The tool that sets up, shows and tests the link, with its device rules.")
strix_package(meta strix-rdma
    "Installs the kernel module, the verbs provider and the administration tool.")
if(TARGET strixadm_gpu)
    strix_package(gpu strixadm-gpu
        "Lets the self-test verify transfers of memory that an AMD GPU writes.")
endif()
if(STRIX_PROVIDER_RELEASES)
    list(JOIN STRIX_PROVIDER_RELEASES ", " releases)
    strix_package(provider strix-rdma-provider
        "The verbs provider, for these releases of the RDMA core libraries:\n${releases}.")
endif()

include(deb/deb.cmake)
include(rpm/rpm.cmake)
include(CPack)
