# SPDX-License-Identifier: GPL-2.0
include(CheckCSourceCompiles)
include(RdmaCore.cmake)

set(STRIX_RDMA_CORE_SOURCE "" CACHE PATH
    "The source of this system's rdma-core: a directory or a tarball")
option(STRIX_REQUIRE_PROVIDER "Fail if the provider cannot be built" OFF)

set(source ${STRIX_RDMA_CORE_SOURCE})
if(NOT source)
    file(GLOB candidates /usr/src/rdma-core*)
    list(POP_BACK candidates source)
endif()
if(NOT source)
    set(severity WARNING)
    if(STRIX_REQUIRE_PROVIDER)
        set(severity FATAL_ERROR)
    endif()
    message(${severity} "The provider needs the source of this system's rdma-core. Pass "
            "-DSTRIX_RDMA_CORE_SOURCE=DIRECTORY_OR_TARBALL, or run packaging/build, "
            "which fetches it.")
    return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_library(STRIX_IBVERBS ibverbs REQUIRED)

set(stage ${CMAKE_CURRENT_BINARY_DIR}/rdma-core)
strix_stage_rdma_core(${source} ${stage})
set(STRIX_RDMA_CORE_VERSION ${RDMA_CORE_VERSION} CACHE INTERNAL "")
set(STRIX_PABI ${RDMA_CORE_PABI} CACHE INTERNAL "")

add_library(strix_nhi MODULE address.cpp builder.cpp cq.cpp queue.cpp recv.cpp send.cpp
            glue_cq.c glue_device.c glue_memory.c glue_qp.c)
target_include_directories(strix_nhi PRIVATE ${PROJECT_SOURCE_DIR}/kernel)
target_include_directories(strix_nhi SYSTEM PRIVATE ${stage}/include)
target_compile_options(strix_nhi PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fno-rtti>
    $<$<COMPILE_LANGUAGE:C>:-Wno-unused-parameter>)
target_compile_definitions(strix_nhi PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(strix_nhi PRIVATE ${STRIX_IBVERBS})
# It is loaded into every verbs program, so it must not bring a C++ runtime along.
target_link_options(strix_nhi PRIVATE LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(strix_nhi PROPERTIES
    OUTPUT_NAME strix_nhi-rdmav${RDMA_CORE_PABI}
    LINKER_LANGUAGE C
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden)

strix_probe_rdma_core(strix_nhi ${stage} STRIX_GET_CONTEXT_TAKES_FDS
                      "ibv_cmd_get_context(0, 0, 0, 0, 0, 0)")
strix_probe_rdma_core(strix_nhi ${stage} STRIX_REG_DMABUF_TAKES_DRIVER_DATA
                      "ibv_cmd_reg_dmabuf_mr(0, 0, 0, 0, 0, 0, 0, 0)")

# libibverbs adds "-rdmavNN.so" to the name in the driver file, and takes an absolute one as it is.
set(directory ${CMAKE_INSTALL_LIBDIR}/libibverbs)
file(CONFIGURE OUTPUT strix_nhi.driver
     CONTENT "driver ${CMAKE_INSTALL_FULL_LIBDIR}/libibverbs/libstrix_nhi\n")
install(TARGETS strix_nhi LIBRARY DESTINATION ${directory} COMPONENT provider)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/strix_nhi.driver DESTINATION /etc/libibverbs.d
        COMPONENT provider)
