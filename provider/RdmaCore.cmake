# SPDX-License-Identifier: GPL-2.0
# No development package has the private headers that a provider needs, so they come from
# rdma-core's source. Its own build system is not used.

# strix_stage_rdma_core(SOURCE STAGE) lays out an include directory in STAGE from a source
# directory or tarball, and sets RDMA_CORE_VERSION and RDMA_CORE_PABI.
function(strix_stage_rdma_core source stage)
    if(NOT EXISTS ${source})
        message(FATAL_ERROR "STRIX_RDMA_CORE_SOURCE is ${source}, which does not exist")
    endif()
    if(NOT IS_DIRECTORY ${source})
        file(REMOVE_RECURSE ${stage}/source)
        file(ARCHIVE_EXTRACT INPUT ${source} DESTINATION ${stage}/source PATTERNS
             "*/CMakeLists.txt" "*/buildlib/*" "*/ccan/*" "*/util/*" "*/libibverbs/*"
             "*/kernel-headers/*")
        file(GLOB source ${stage}/source/*)
    endif()
    if(NOT EXISTS ${source}/libibverbs/driver.h)
        message(FATAL_ERROR "${source} is not rdma-core's source: it has no libibverbs/driver.h")
    endif()

    file(READ ${source}/CMakeLists.txt top)
    string(REGEX MATCH "set\\(PACKAGE_VERSION \"([0-9.]+)\"" found "${top}")
    set(RDMA_CORE_VERSION ${CMAKE_MATCH_1} PARENT_SCOPE)
    string(REGEX MATCH "set\\(IBVERBS_PABI_VERSION \"([0-9]+)\"" found "${top}")
    set(RDMA_CORE_PABI ${CMAKE_MATCH_1} PARENT_SCOPE)

    set(include ${stage}/include)
    file(CONFIGURE OUTPUT ${include}/config.h
         CONTENT "#define IBVERBS_PABI_VERSION ${CMAKE_MATCH_1}\n")
    file(GLOB headers ${source}/libibverbs/*.h)
    file(COPY ${headers} ${source}/kernel-headers/rdma/ib_user_ioctl_verbs.h
         DESTINATION ${include}/infiniband)
    file(COPY ${source}/ccan ${source}/util ${source}/kernel-headers/rdma DESTINATION ${include}
         FILES_MATCHING PATTERN "*.h")

    file(MAKE_DIRECTORY ${include}/kernel-abi)
    execute_process(
        COMMAND ${Python3_EXECUTABLE} ${source}/buildlib/make_abi_structs.py
                ${source}/kernel-headers/rdma/ib_user_verbs.h ${stage}/ib_user_verbs.h
        COMMAND_ERROR_IS_FATAL ANY)
    file(COPY_FILE ${stage}/ib_user_verbs.h ${include}/kernel-abi/ib_user_verbs.h ONLY_IF_DIFFERENT)
endfunction()

# strix_probe_rdma_core(TARGET STAGE MACRO CALL) defines MACRO for TARGET if CALL compiles.
function(strix_probe_rdma_core target stage macro call)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_REQUIRED_INCLUDES ${stage}/include)
    set(result ${macro}_${RDMA_CORE_VERSION})
    check_c_source_compiles(
        "#include <infiniband/driver.h>\nint probe(void);\nint probe(void) { return ${call}; }"
        ${result})
    if(${result})
        target_compile_definitions(${target} PRIVATE ${macro})
    endif()
endfunction()
