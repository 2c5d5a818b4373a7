# SPDX-License-Identifier: GPL-2.0
# The data path of the kernel's transport/, compiled as it is and timed natively. The lab's build
# includes this, and tests/lab/bench runs it.
enable_language(C)
find_package(benchmark REQUIRED)

# kernel_shim.h stands for all of these.
set(blanks ${CMAKE_CURRENT_BINARY_DIR}/blank-headers)
foreach(header trace link/link linux/dma-mapping linux/hrtimer linux/kfifo linux/list
        linux/netdevice linux/scatterlist linux/thunderbolt linux/uio)
    file(CONFIGURE OUTPUT ${blanks}/${header}.h CONTENT "")
endforeach()

cmake_path(SET kernel NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../kernel)
file(GLOB files CONFIGURE_DEPENDS ${kernel}/transport/*.c)
# These schedule, allocate and map, and do nothing for each frame.
list(FILTER files EXCLUDE REGEX "/(engine|pace|peer|pool|region)\\.c$")
add_library(native-transport OBJECT ${files} pair.c)
# The stand-ins have to be found before the kernel's own.
target_include_directories(native-transport PRIVATE ${blanks} ../unit/shim ${kernel})
# As in the kernel: no aliasing rules, and no vector registers.
target_compile_options(native-transport PRIVATE -O2 -fno-strict-aliasing -mgeneral-regs-only
    -Wno-sign-compare -Wno-unused-parameter -include ${CMAKE_CURRENT_SOURCE_DIR}/kernel_shim.h)

add_executable(transport-bench transport_bench.cpp)
target_compile_options(transport-bench PRIVATE -O2)
target_link_libraries(transport-bench PRIVATE native-transport benchmark::benchmark_main)

# It aborts unless every run arrives.
add_test(NAME bench.transport
    COMMAND transport-bench --benchmark_filter=transport --benchmark_min_time=100x)
set_tests_properties(bench.transport PROPERTIES LABELS unit TIMEOUT 60)
