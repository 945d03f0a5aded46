# Gives a renderer the Slang library. In a Falcor project:
#
#     add_subdirectory(path/to/tsnn-lab tsnn-lab)
#
# The target `tsnn_shaders` copies shaders/tsnn to where `target_copy_shaders` puts Falcor's own, so
# that `import tsnn.nn.network;` works in any pass. It compiles nothing.

cmake_minimum_required(VERSION 3.20)
project(tsnn_lab LANGUAGES NONE)

if(NOT TSNN_SHADER_OUTPUT_DIRECTORY)
    if(FALCOR_SHADER_OUTPUT_DIRECTORY)
        set(TSNN_SHADER_OUTPUT_DIRECTORY "${FALCOR_SHADER_OUTPUT_DIRECTORY}")
    else()
        set(TSNN_SHADER_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/shaders")
    endif()
endif()

# `target_copy_shaders` itself would skip the back ends' headers, and Falcor defines it only after
# it has added its `external` folder.
set(source_root "${CMAKE_CURRENT_SOURCE_DIR}/shaders")
file(GLOB_RECURSE files RELATIVE "${source_root}" CONFIGURE_DEPENDS "${source_root}/tsnn/*")
set(copies "")
foreach(file IN LISTS files)
    set(copy "${TSNN_SHADER_OUTPUT_DIRECTORY}/${file}")
    add_custom_command(
        OUTPUT "${copy}"
        COMMAND "${CMAKE_COMMAND}" -E copy "${source_root}/${file}" "${copy}"
        DEPENDS "${source_root}/${file}"
        COMMENT "tsnn_shaders: Copying shader ${file}"
        VERBATIM
    )
    list(APPEND copies "${copy}")
endforeach()

add_custom_target(tsnn_shaders ALL DEPENDS ${copies})
