gpuprof_library(gpu
  SOURCES agent_feed.cpp agent_history.cpp agent_hub.cpp agent_link.cpp c_library.cpp
          device_monitor.cpp gpu_watch.cpp injection.cpp safe_point.cpp
  LINKS gpuprof_sampler gpuprof_control gpuprof_proto_grpc ${CMAKE_DL_LIBS})
target_include_directories(gpuprof_gpu SYSTEM PRIVATE ${GPUPROF_CUDA_HEADERS}/13.0)
