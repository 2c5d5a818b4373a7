# SPDX-License-Identifier: GPL-2.0
# The quick check. tests/packaging/run has those that need roots of their own.
if(STRIX_PROVIDER_ABIS)
    add_test(NAME provider.layout
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layout ${STRIX_IBVERBS}
                ${PROJECT_BINARY_DIR}/provider/libstrix_nhi)
endif()
