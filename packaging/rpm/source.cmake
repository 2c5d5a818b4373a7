# SPDX-License-Identifier: GPL-2.0
# CPack reads this as it runs. The source RPM is one package, with a spec file of ours.
if(CPACK_RPM_PACKAGE_SOURCES)
    set(CPACK_RPM_COMPONENT_INSTALL OFF)
    set(CPACK_RPM_USER_BINARY_SPECFILE ${CPACK_STRIX_SOURCE_SPEC})
    set(CPACK_PRE_BUILD_SCRIPTS "")
endif()
