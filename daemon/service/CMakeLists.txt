gpuprof_library(service
  SOURCES access.cpp connection.cpp diagnosis.cpp handlers.cpp requests.cpp service.cpp spool.cpp
  LINKS gpuprof_gpu spdlog::spdlog)
