# SPDX-License-Identifier: GPL-2.0
# The library behind `selftest --gpu`, where hipcc can build it. CMake's own HIP language refuses
# hipcc, and needs files that not every distribution's ROCm has.

set(STRIX_GPU_TARGETS "gfx1151;gfx1150;gfx1103;gfx1100" CACHE STRING
    "The GPUs to compile the GPU check for, as far as hipcc knows them; empty for no GPU check")

find_program(hipcc hipcc PATHS /opt/rocm/bin NO_CACHE)
if(NOT hipcc OR NOT STRIX_GPU_TARGETS)
    return()
endif()

# An optional part must not keep the rest from being built.
file(REAL_PATH ${hipcc} rocm)
cmake_path(GET rocm PARENT_PATH rocm)
find_library(hip_library amdhip64 HINTS ${rocm}/../lib NO_CACHE)
find_library(hsa_library hsa-runtime64 HINTS ${rocm}/../lib NO_CACHE)
if(NOT hip_library OR NOT hsa_library)
    message(STATUS "strixadm-gpu: left out; install the development files of HIP and of ROCr")
    return()
endif()

set(probe ${CMAKE_CURRENT_BINARY_DIR}/hip-probe.cpp)
file(CONFIGURE OUTPUT ${probe} CONTENT "#include <hsa/hsa_ext_amd.h>
using Export = decltype(hsa_amd_portable_export_dmabuf);\n")
set(known "")
foreach(target IN LISTS STRIX_GPU_TARGETS)
    execute_process(
        COMMAND ${hipcc} -std=c++20 --offload-arch=${target} --cuda-device-only -c ${probe}
                -o ${probe}.o
        RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
    if(NOT failed)
        list(APPEND known ${target})
    endif()
endforeach()
if(NOT known)
    string(REGEX MATCH "[^\n]*error[^\n]*" complaint "${complaint}")
    message(STATUS "strixadm-gpu: left out; ${hipcc} says: ${complaint}")
    return()
endif()
list(JOIN known " " names)
message(STATUS "strixadm-gpu: for ${names}")

list(TRANSFORM known PREPEND --offload-arch=)
set(source ${CMAKE_CURRENT_SOURCE_DIR}/gpu/hip.cpp)
add_custom_command(OUTPUT hip.o
    COMMAND ${hipcc} -std=c++20 -O2 -fPIC -Wall -Wextra $<$<BOOL:${STRIX_WERROR}>:-Werror>
            ${known} -I${CMAKE_CURRENT_SOURCE_DIR} -c ${source} -o hip.o
    DEPENDS ${source} gpu/plugin.h verbs/memory.h verbs/pattern.h base/error.h ${hipcc}
    COMMAND_EXPAND_LISTS VERBATIM)

add_library(strixadm_gpu MODULE ${CMAKE_CURRENT_BINARY_DIR}/hip.o)
target_link_libraries(strixadm_gpu PRIVATE ${hip_library} ${hsa_library})
target_link_options(strixadm_gpu PRIVATE LINKER:--no-undefined)
set_target_properties(strixadm_gpu PROPERTIES
    LINKER_LANGUAGE CXX PREFIX "" OUTPUT_NAME gpu INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS strixadm_gpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/strixadm COMPONENT gpu)
