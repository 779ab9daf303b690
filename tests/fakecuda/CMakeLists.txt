# Stand-ins for NVIDIA's libraries; see README.md. They load into Python, so none is sanitized.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")

# fake_library(TARGET FILE RELEASE SOURCES...) builds FILE against the headers of that release.
function(fake_library target file release)
  cmake_path(GET file FILENAME soname)
  cmake_path(GET file PARENT_PATH folder)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${soname} PREFIX "" SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  target_include_directories(${target} SYSTEM PRIVATE ${GPUPROF_CUDA_HEADERS}/${release})
  # Benchmarks measure a profiler on top of the launch path, so that path must be cheap.
  target_compile_options(${target} PRIVATE -O2 -fno-semantic-interposition -ftls-model=initial-exec)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:--as-needed)
  target_link_libraries(${target} PRIVATE gpuprof_settings)
  gpuprof_compile_as_one(${target})
endfunction()

# Appends to `output` the C++ array `name`, of the names in a *_cbid.h by id.
function(append_callback_names output name header)
  set(pattern "^ *CUPTI_[A-Z]+_TRACE_CBID_([A-Za-z0-9_]+) *= *([0-9]+) *,")
  file(STRINGS ${header} lines REGEX "${pattern}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  set(rows "")
  set(count 0)
  foreach(line IN LISTS lines)
    string(REGEX MATCH "${pattern}" ignored "${line}")
    set(callback ${CMAKE_MATCH_1})
    if(callback STREQUAL "SIZE")
      break()
    elseif(NOT CMAKE_MATCH_2 EQUAL count)
      message(FATAL_ERROR "${header} skips the id ${count}")
    endif()
    string(REGEX REPLACE "_v[0-9][0-9][0-9][0-9]+$" "" function ${callback})
    string(APPEND rows "  {\"${callback}\", \"${function}\"},\n")
    math(EXPR count "${count} + 1")
  endforeach()
  set(${output} "${${output}}constexpr std::array<Name, ${count}> ${name} = {{\n${rows}}};\n" PARENT_SCOPE)
endfunction()

function(fake_cupti release soname)
  set(target fakecuda_cupti_${release})
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated-${release})
  set(names "")
  append_callback_names(names kDriverNames ${GPUPROF_CUDA_HEADERS}/${release}/cupti_driver_cbid.h)
  append_callback_names(names kRuntimeNames ${GPUPROF_CUDA_HEADERS}/${release}/cupti_runtime_cbid.h)
  file(CONFIGURE OUTPUT ${generated}/callback_names.inc CONTENT "${names}")
  file(CONFIGURE OUTPUT ${generated}/exports.map CONTENT "${soname} { global: cupti*; fakecuda_*; local: *; };\n")

  fake_library(${target} cupti-${release}/${soname} ${release}
    cupti/activity.cpp cupti/buffers.cpp cupti/callbacks.cpp cupti/clock.cpp cupti/library.cpp
    cupti/null_client.cpp cupti/records.cpp)
  target_include_directories(${target} PRIVATE ${generated})
  target_link_options(${target} PRIVATE LINKER:--version-script=${generated}/exports.map LINKER:-Bsymbolic)
  target_link_libraries(${target} PRIVATE fakecuda_driver)
endfunction()

fake_library(fakecuda_driver libcuda.so.1 13.0
  driver/calls.cpp driver/device_api.cpp driver/graph_api.cpp driver/graphs.cpp driver/memory.cpp
  driver/stream_api.cpp driver/streams.cpp driver/test_api.cpp)

fake_library(fakecuda_runtime libfakecudart.so 13.0
  runtime/cublas.cpp runtime/devices.cpp runtime/kernels.cpp runtime/memory.cpp runtime/streams.cpp)
target_link_libraries(fakecuda_runtime PRIVATE fakecuda_driver)

fake_library(fakecuda_nccl libfakenccl.so 13.0 nccl/api.cpp nccl/communicator.cpp)
target_link_libraries(fakecuda_nccl PRIVATE fakecuda_driver)

fake_cupti(11.8 libcupti.so.11.8)
fake_cupti(12.9 libcupti.so.12)
fake_cupti(13.0 libcupti.so.13)
fake_cupti(13.5 libcupti.so.13)

fake_library(fakecuda_nvml nvml/libnvidia-ml.so.1 13.0 nvml.cpp)
