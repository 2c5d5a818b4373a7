# SPDX-License-Identifier: GPL-2.0
foreach(suite unit strixadm packaging)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt)
        add_subdirectory(${suite})
    endif()
endforeach()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_subdirectory(sim)
else()
    message(STATUS "Leaving out the simulator, which switches stacks only on x86-64")
endif()

# After the simulator, whose declarations of the kernel one fuzzer uses.
add_subdirectory(fuzz)

# The guests boot from the lab root, so only programs that are built in it run in them.
if(EXISTS /.kernels)
    add_subdirectory(lab)
else()
    message(STATUS "Leaving out the lab's scenarios; tests/run builds and runs them")
endif()
