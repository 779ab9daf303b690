gpuprof_library(service
  SOURCES access.cpp audit.cpp connection.cpp diagnosis.cpp eviction.cpp handlers.cpp last_chunk.cpp
          requests.cpp service.cpp sessions.cpp slots.cpp spool.cpp store.cpp store_directory.cpp
          store_streams.cpp
  LINKS gpuprof_gpu spdlog::spdlog)
