gpuprof_library(gpu
  SOURCES agent_feed.cpp agent_history.cpp agent_hub.cpp agent_link.cpp c_library.cpp
          device_monitor.cpp gpu_watch.cpp hazards.cpp injection.cpp safe_point.cpp
  LINKS gpuprof_sampler gpuprof_control gpuprof_proto_grpc ${CMAKE_DL_LIBS})
# From tools/build, from the wheel that pip fetches for the build, or from the CUDA Toolkit.
find_path(NVML_FOLDER nvml.h NO_CACHE NO_CMAKE_SYSTEM_PATH
  HINTS ${GPUPROF_CUDA_HEADERS}/13.0 PATHS /usr/local/cuda/include /usr/include PATH_SUFFIXES nvidia/cu13/include)
if(NOT NVML_FOLDER)
  message(FATAL_ERROR "NVIDIA's nvml.h is missing. Run tools/build, which fetches it.")
endif()
target_include_directories(gpuprof_gpu SYSTEM PRIVATE ${NVML_FOLDER})
