# SPDX-License-Identifier: GPL-2.0
# The data path of the kernel's transport/, compiled as it is and timed natively. The lab's build
# includes this, and tests/lab/bench runs it.
enable_language(C)
find_package(benchmark REQUIRED)

include(native.cmake)
add_library(native-transport OBJECT ${native_sources} pair.c)
target_include_directories(native-transport PRIVATE ${native_includes})
# As in the kernel, no vector registers.
target_compile_options(native-transport PRIVATE -O2 -mgeneral-regs-only ${native_options})

add_executable(transport-bench transport_bench.cpp)
target_compile_options(transport-bench PRIVATE -O2)
target_link_libraries(transport-bench PRIVATE native-transport benchmark::benchmark_main)

# It aborts unless every run arrives.
add_test(NAME bench.transport
    COMMAND transport-bench --benchmark_filter=transport --benchmark_min_time=100x)
set_tests_properties(bench.transport PROPERTIES LABELS unit TIMEOUT 60)
