find_library(NGHTTP2_ARCHIVE libnghttp2.a REQUIRED)

# It lives in other people's processes, so it needs libc alone and shows nothing else.
gpuprof_find_sources(sources .)
list(FILTER sources EXCLUDE REGEX /abi_check.cpp$)
add_library(gpuprof_agent SHARED ${sources})
# As files, so that libfmt does not come along: no function that the agent takes needs it.
target_link_libraries(gpuprof_agent PRIVATE
  gpuprof_settings $<TARGET_FILE:gpuprof_cpython> $<TARGET_FILE:gpuprof_os> $<TARGET_FILE:gpuprof_arch>
  $<TARGET_FILE:gpuprof_base> ${NGHTTP2_ARCHIVE} Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(gpuprof_agent gpuprof_cpython)
target_compile_options(gpuprof_agent PRIVATE -ffunction-sections -fdata-sections)
target_link_options(gpuprof_agent PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections,-z,defs,-z,nodelete,-z,now
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  # The archive refers to it in a way that a shared library cannot.
  LINKER:--wrap=stderr)
set_target_properties(gpuprof_agent PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# gpuprof_abi_check(SOURCE RELEASE...) compiles SOURCE against each release's headers.
function(gpuprof_abi_check source)
  foreach(release ${ARGN})
    string(MAKE_C_IDENTIFIER "${source}_${release}" target)
    add_library(${target} OBJECT ${source})
    target_link_libraries(${target} PRIVATE gpuprof_settings)
    target_include_directories(${target} SYSTEM PRIVATE ${GPUPROF_CUDA_HEADERS}/${release})
    add_dependencies(gpuprof_agent ${target})
  endforeach()
endfunction()
if(GPUPROF_CUDA_HEADERS)
  gpuprof_abi_check(cupti/abi_check.cpp 11.8 12.9 13.0 13.5)
  gpuprof_abi_check(nvtx/abi_check.cpp 13.0)
endif()
