# SPDX-License-Identifier: GPL-2.0
# No development package has the private headers that a provider needs, so they come from
# rdma-core's source. Its own build system is not used.

# strix_read_rdma_core(SOURCE) takes a source directory or tarball, and sets:
#   RDMA_CORE_DIR        the unpacked source
#   RDMA_CORE_VERSION    such as 56.1
#   RDMA_CORE_PABI       the private ABI's number, which ends the name of a provider's file
#   RDMA_CORE_MAP        libibverbs's version script, without comments and semicolons
#   RDMA_CORE_INTERFACE  N of its newest public symbol version, IBVERBS_1.N
function(strix_read_rdma_core given)
    get_filename_component(source ${given} ABSOLUTE BASE_DIR ${PROJECT_SOURCE_DIR})
    if(NOT EXISTS ${source})
        message(FATAL_ERROR "STRIX_RDMA_CORE_SOURCE names ${source}, which does not exist")
    endif()
    if(NOT IS_DIRECTORY ${source})
        get_filename_component(name ${source} NAME)
        set(unpacked ${CMAKE_CURRENT_BINARY_DIR}/rdma-core/unpacked/${name})
        file(REMOVE_RECURSE ${unpacked})
        file(ARCHIVE_EXTRACT INPUT ${source} DESTINATION ${unpacked} PATTERNS
             "*/CMakeLists.txt" "*/buildlib/*" "*/ccan/*" "*/util/*" "*/libibverbs/*"
             "*/kernel-headers/*" "*/COPYING*")
        file(GLOB source ${unpacked}/*)
    endif()
    if(NOT EXISTS "${source}/libibverbs/driver.h")
        message(FATAL_ERROR "${given} is not rdma-core's source: it has no libibverbs/driver.h")
    endif()
    set(RDMA_CORE_DIR ${source} PARENT_SCOPE)

    file(READ ${source}/CMakeLists.txt top)
    string(REGEX MATCH "set\\(PACKAGE_VERSION \"([0-9.]+)\"" found "${top}")
    if(NOT CMAKE_MATCH_1 VERSION_GREATER_EQUAL 39)
        message(FATAL_ERROR "${given} is rdma-core ${CMAKE_MATCH_1}; 39 or later is needed")
    endif()
    set(RDMA_CORE_VERSION ${CMAKE_MATCH_1} PARENT_SCOPE)
    string(REGEX MATCH "set\\(IBVERBS_PABI_VERSION \"([0-9]+)\"" found "${top}")
    set(IBVERBS_PABI_VERSION ${CMAKE_MATCH_1})
    set(RDMA_CORE_PABI ${CMAKE_MATCH_1} PARENT_SCOPE)

    file(READ ${source}/libibverbs/libibverbs.map.in map)
    string(CONFIGURE "${map}" map @ONLY)
    string(REGEX REPLACE "/\\*[^*]*\\*/|;" " " map "${map}")
    set(RDMA_CORE_MAP "${map}" PARENT_SCOPE)
    string(REGEX MATCH ".*IBVERBS_1\\.([0-9]+) {" found "${map}")
    set(RDMA_CORE_INTERFACE ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

# strix_rdma_core_releases(FIRST LAST) gives the releases that one build serves.
function(strix_rdma_core_releases first last)
    string(REGEX MATCH "^[0-9]+" release ${RDMA_CORE_VERSION})
    set(${first} ${release} PARENT_SCOPE)
    set(${last} ${release} PARENT_SCOPE)
    foreach(range "39;56" "57;58" "59;61" "62;63")
        list(GET range 0 from)
        list(GET range 1 to)
        if(release GREATER_EQUAL from AND release LESS_EQUAL to)
            set(${first} ${from} PARENT_SCOPE)
            set(${last} ${to} PARENT_SCOPE)
        endif()
    endforeach()
endfunction()

# strix_stage_rdma_core(INCLUDE) lays out the headers as a provider includes them.
function(strix_stage_rdma_core include)
    set(source ${RDMA_CORE_DIR})
    file(CONFIGURE OUTPUT ${include}/config.h
         CONTENT "#define IBVERBS_PABI_VERSION ${RDMA_CORE_PABI}\n")
    file(GLOB headers ${source}/libibverbs/*.h)
    file(COPY ${headers} ${source}/kernel-headers/rdma/ib_user_ioctl_verbs.h
         DESTINATION ${include}/infiniband)
    file(COPY ${source}/ccan ${source}/util ${source}/kernel-headers/rdma DESTINATION ${include}
         FILES_MATCHING PATTERN "*.h")

    set(generated ${include}/kernel-abi/ib_user_verbs.h)
    file(MAKE_DIRECTORY ${include}/kernel-abi)
    execute_process(
        COMMAND ${Python3_EXECUTABLE} -W ignore ${source}/buildlib/make_abi_structs.py
                ${source}/kernel-headers/rdma/ib_user_verbs.h ${generated}.new
        COMMAND_ERROR_IS_FATAL ANY)
    file(COPY_FILE ${generated}.new ${generated} ONLY_IF_DIFFERENT)
endfunction()

# strix_add_link_stub(TARGET DIRECTORY) makes a libibverbs.so.1 with that release's symbol versions
# and no code. It is only linked against: the installed library may have another private ABI.
function(strix_add_link_stub target directory)
    string(REGEX MATCHALL "IBVERBS_[A-Z0-9_.]+ {[^}]*" versions "${RDMA_CORE_MAP}")
    # A symbol that is listed twice has the later version as its default.
    list(REVERSE versions)
    foreach(version IN LISTS versions)
        string(REGEX REPLACE "global:|local:.*" "" version "${version}")
        string(REGEX MATCHALL "[A-Za-z0-9_.]+" symbols "${version}")
        list(POP_FRONT symbols name)
        string(APPEND script "${name} {\n")
        foreach(symbol IN LISTS symbols)
            if(NOT symbol IN_LIST seen)
                list(APPEND seen ${symbol})
                string(APPEND script "    ${symbol};\n")
                string(APPEND code "void ${symbol}(void) {}\n")
            endif()
        endforeach()
        string(APPEND script "};\n")
    endforeach()
    file(CONFIGURE OUTPUT ${directory}/stub.map CONTENT "${script}")
    file(CONFIGURE OUTPUT ${directory}/stub.c CONTENT "${code}")

    add_library(${target} SHARED ${directory}/stub.c)
    target_compile_options(${target} PRIVATE -O0)
    target_link_options(${target} PRIVATE LINKER:--version-script=${directory}/stub.map)
    set_target_properties(${target} PROPERTIES
        OUTPUT_NAME ibverbs SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${directory})
endfunction()

# strix_probe_rdma_core(TARGET INCLUDE MACRO CALL) defines MACRO for TARGET if CALL compiles.
function(strix_probe_rdma_core target include macro call)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    set(CMAKE_REQUIRED_FLAGS "-w")
    set(CMAKE_REQUIRED_INCLUDES ${include})
    set(result ${macro}_${RDMA_CORE_VERSION})
    check_c_source_compiles(
        "#include <infiniband/driver.h>\nint probe(void);\nint probe(void) { return ${call}; }"
        ${result})
    if(${result})
        target_compile_definitions(${target} PRIVATE ${macro})
    endif()
endfunction()
