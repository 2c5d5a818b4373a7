# SPDX-License-Identifier: GPL-2.0
# Read by CTest. A suite's cases share a boot, so each suite is one test.
set(left_out "-*.Long*")
set(timeout 1200)
if(DEFINED ENV{STRIX_LAB_LONG})
    set(left_out "")
    set(timeout 7200)
endif()
execute_process(COMMAND ${program} --gtest_list_tests --gtest_filter=*${left_out}
    OUTPUT_VARIABLE listing RESULT_VARIABLE failed)
if(failed)
    add_test(lab.not-built ${program})
endif()
string(REGEX MATCHALL "\n[A-Za-z0-9_]+\\." suites "\n${listing}")
foreach(suite ${suites})
    string(REGEX REPLACE "[\n.]" "" suite "${suite}")
    add_test(lab.${suite} ${program} --gtest_filter=${suite}.*${left_out})
    set_tests_properties(lab.${suite} PROPERTIES LABELS lab RUN_SERIAL ON TIMEOUT ${timeout})
endforeach()
