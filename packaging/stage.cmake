# SPDX-License-Identifier: GPL-2.0
# CPack runs this on the staged files, to do what the distributions' own tools would.
file(GLOB_RECURSE compressed ${CPACK_TEMPORARY_DIRECTORY}/*)
set(unwanted ${compressed})

# Debian keeps one copy of the GPL for all packages, and an RPM has its changelog in its header.
if(CPACK_GENERATOR STREQUAL DEB)
    list(FILTER unwanted INCLUDE REGEX "/share/doc/[^/]+/LICENSE$")
else()
    list(FILTER unwanted INCLUDE REGEX "/share/doc/[^/]+/(changelog|copyright)$")
endif()
file(REMOVE ${unwanted})

list(REMOVE_ITEM compressed ${unwanted})
list(FILTER compressed INCLUDE REGEX "/share/(doc/[^/]+/changelog|man/man[1-9]/[^/]+\\.[1-9])$")
if(compressed)
    execute_process(COMMAND gzip --best --no-name ${compressed} COMMAND_ERROR_IS_FATAL ANY)
endif()
