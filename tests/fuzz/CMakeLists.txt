# SPDX-License-Identifier: GPL-2.0
# libFuzzer over the kernel's parsers, compiled as they are. It needs clang, whatever builds the rest.
find_program(STRIX_CLANG clang)
if(NOT STRIX_CLANG)
    message(STATUS "Leaving out the fuzzers, which need clang")
    return()
endif()

set(fuzzers frames hellos packets requests)
set(unit ${PROJECT_SOURCE_DIR}/tests/unit)
set(includes ${unit} ${unit}/shim ${PROJECT_SOURCE_DIR}/kernel)
list(TRANSFORM includes PREPEND -I OUTPUT_VARIABLE flags)
list(APPEND flags -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)

# Sets `object`.
function(compile_for_fuzzing source)
    get_filename_component(name ${source} NAME)
    if(name MATCHES "\\.cpp$")
        set(standard -std=c++20)
    endif()
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
        COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${STRIX_CLANG} ${standard} ${flags}
            -MD -MF ${object}.d -c ${source} -o ${object})
    set(object ${object} PARENT_SCOPE)
endfunction()

get_target_property(shared_sources protocol_tests SOURCES)
list(FILTER shared_sources INCLUDE REGEX "\\.c$")
foreach(source ${shared_sources} ${unit}/station.cpp)
    compile_for_fuzzing(${source})
    list(APPEND shared ${object})
endforeach()

foreach(name ${fuzzers})
    compile_for_fuzzing(${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp)
    add_custom_command(OUTPUT fuzz-${name} DEPENDS ${object} ${shared}
        COMMAND ${STRIX_CLANG} --driver-mode=g++ ${flags} ${object} ${shared} -o fuzz-${name})
    list(APPEND programs fuzz-${name})
    add_test(NAME fuzz.${name}
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${CMAKE_CURRENT_BINARY_DIR}/fuzz-${name})
    set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz TIMEOUT 900)
endforeach()
add_custom_target(fuzzers ALL DEPENDS ${programs})

# Never built: it puts the sources where clang-tidy looks.
list(TRANSFORM fuzzers APPEND .cpp OUTPUT_VARIABLE sources)
add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(fuzz-sources PRIVATE ${includes})
