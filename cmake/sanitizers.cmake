# The builds of tools/sanitize. They are run once and briefly, so they are made to compile fast.
set(GPUPROF_SANITIZE "" CACHE STRING "address (with UBSan and the fuzzer) or thread; either needs Clang")
if(NOT GPUPROF_SANITIZE)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "GPUPROF_SANITIZE needs Clang. Run tools/sanitize.")
endif()

set(sanitizer_files ${PROJECT_SOURCE_DIR}/tests/sanitizers)
# Without NDEBUG, Protobuf checks each index into a repeated field.
set(CMAKE_BUILD_TYPE Debug)
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -gline-tables-only")
# By default ccache declines whatever uses a precompiled header.
set(CMAKE_CXX_COMPILER_LAUNCHER "")
# A precompiled header serves only those that are compiled as it was, so these override each target's own.
add_compile_options(-fPIC -fvisibility=default -pthread)
add_compile_options(-fno-stack-protector)
add_link_options(-fuse-ld=lld)

if(GPUPROF_SANITIZE STREQUAL address)
  # The check of vptr makes a pipe, which the symbol worker may not.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr)
  add_compile_options(
    ${sanitizers} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link
    -fsanitize-address-use-after-return=never
    -fsanitize-ignorelist=${sanitizer_files}/ignored.txt -fsanitize-coverage-ignorelist=${sanitizer_files}/ignored.txt)
  add_link_options(${sanitizers})
elseif(GPUPROF_SANITIZE STREQUAL thread)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
else()
  message(FATAL_ERROR "GPUPROF_SANITIZE must be address or thread")
endif()

# Has the targets of `folder`, and of those below it, use the precompiled header.
function(gpuprof_share_precompiled_header folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^(gpuprof|unit_tests$|fuzzer$)")
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type MATCHES "STATIC_LIBRARY|OBJECT_LIBRARY|EXECUTABLE")
      target_precompile_headers(${target} REUSE_FROM precompiled_header)
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(below ${folders})
    gpuprof_share_precompiled_header(${below})
  endforeach()
endfunction()

function(gpuprof_finish_sanitized_build)
  file(CONFIGURE OUTPUT precompiled_header.cpp CONTENT "")
  add_library(precompiled_header OBJECT ${PROJECT_BINARY_DIR}/precompiled_header.cpp)
  target_link_libraries(precompiled_header PRIVATE fmt::fmt)
  target_precompile_headers(precompiled_header PRIVATE
    <bits/stdc++.h> <fmt/chrono.h> <fmt/format.h> <fmt/ranges.h> <google/protobuf/generated_message_reflection.h>
    <google/protobuf/message.h> <grpcpp/grpcpp.h>)
  gpuprof_share_precompiled_header(${PROJECT_SOURCE_DIR})
endfunction()
cmake_language(DEFER CALL gpuprof_finish_sanitized_build)
