# SPDX-License-Identifier: GPL-2.0
find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

add_executable(strixadm_tests
    fake_group.cpp
    fake_host.cpp
    addressing_test.cpp
    config_test.cpp
    container_test.cpp
    controller_test.cpp
    doctor_test.cpp
    failure_test.cpp
    group_agreement_test.cpp
    group_test.cpp
    hosts_test.cpp
    lifecycle_test.cpp
    mtu_test.cpp
    online_test.cpp
    pairing_test.cpp
    run_test.cpp
    selftest_test.cpp
    speed_test.cpp
    stack_test.cpp
    status_test.cpp
    stream_test.cpp
    tools_test.cpp)
target_link_libraries(strixadm_tests
    PRIVATE strixadm_core nlohmann_json::nlohmann_json GTest::gtest_main)
# Optimising these tests takes longer than running them.
target_compile_options(strixadm_tests PRIVATE -O0)
target_compile_definitions(strixadm_tests PRIVATE STRIX_DOCS="${PROJECT_SOURCE_DIR}/docs")
set_source_files_properties(selftest_test.cpp PROPERTIES
    COMPILE_DEFINITIONS STRIX_GPU_LIBRARY="${CMAKE_INSTALL_FULL_LIBDIR}/strixadm/gpu.so")
gtest_discover_tests(strixadm_tests TEST_PREFIX strixadm. DISCOVERY_MODE PRE_TEST
    PROPERTIES LABELS unit TIMEOUT 60)

add_test(NAME strixadm.help
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/help_test $<TARGET_FILE:strixadm> ${PROJECT_SOURCE_DIR})
set_tests_properties(strixadm.help PROPERTIES LABELS unit TIMEOUT 60)

add_test(NAME strixadm.run COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_test $<TARGET_FILE:strixadm>)
set_tests_properties(strixadm.run PROPERTIES LABELS unit TIMEOUT 60)
