# SPDX-License-Identifier: GPL-2.0
# Sets native_sources, native_includes and native_options, which compile the data path of the
# kernel's transport/ for userspace.
cmake_path(SET kernel NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../kernel)

# kernel_shim.h stands for all of these.
set(blanks ${CMAKE_CURRENT_BINARY_DIR}/blank-headers)
foreach(header trace link/link linux/cleanup linux/dma-mapping linux/hrtimer linux/kfifo
        linux/list linux/netdevice linux/scatterlist linux/thunderbolt linux/uio)
    file(CONFIGURE OUTPUT ${blanks}/${header}.h CONTENT "")
endforeach()

file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS ${kernel}/transport/*.c)
# These schedule, allocate and map, and do nothing for each frame.
list(FILTER native_sources EXCLUDE REGEX "/(moderation|peer|poll|pool|region)\\.c$")
list(APPEND native_sources ${CMAKE_CURRENT_LIST_DIR}/host.c)
# The stand-ins have to be found before the kernel's own.
set(native_includes ${blanks} ${CMAKE_CURRENT_LIST_DIR}/../unit/shim ${kernel}
    ${CMAKE_CURRENT_LIST_DIR})
set(native_options -fno-strict-aliasing -Wno-sign-compare -Wno-unused-parameter
    -include ${CMAKE_CURRENT_LIST_DIR}/kernel_shim.h)
