# A folder includes only those before it:
#   notices, symbols, discovery, models, sampling, compile, distributed, recording, devices, usage, owners,
#   progress, agents, store, incidents, service, server.
# Several make one library, because each library reads Protobuf's or gRPC's headers anew.
add_subdirectory(symbols)
add_subdirectory(sampling/bpf)

gpuprof_library(sampling FOLDERS notices discovery models sampling compile distributed recording devices usage owners progress
  LINKS gpuprof_symbols gpuprof_cpython gpuprof_frameworks gpuprof_capture gpuprof_bpf_program ${BPF_LIBRARY}
        PkgConfig::dw ZLIB::ZLIB ${CMAKE_DL_LIBS})
# From tools/build, from the wheel that pip fetches for the build, or from the CUDA Toolkit.
find_path(NVML_FOLDER nvml.h NO_CACHE NO_CMAKE_SYSTEM_PATH
  HINTS ${GPUPROF_CUDA_HEADERS}/13.0 PATHS /usr/local/cuda/include /usr/include PATH_SUFFIXES nvidia/cu13/include)
if(NOT NVML_FOLDER)
  message(FATAL_ERROR "NVIDIA's nvml.h is missing. Run tools/build, which fetches it.")
endif()
target_include_directories(gpuprof_sampling SYSTEM PRIVATE ${NVML_FOLDER})

gpuprof_library(incidents FOLDERS store incidents
  LINKS gpuprof_symbols gpuprof_export gpuprof_ring_proto gpuprof_incident_worker_proto spdlog::spdlog)

gpuprof_library(service FOLDERS agents service
  LINKS gpuprof_sampling gpuprof_incidents gpuprof_control gpuprof_proto_grpc simdjson::simdjson)

add_subdirectory(server)

add_executable(gpuprofd main.cpp)
target_link_libraries(gpuprofd PRIVATE gpuprof_server CLI11::CLI11)
