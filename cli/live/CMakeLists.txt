gpuprof_library(live
  SOURCES capture_file.cpp child.cpp client.cpp signal_watcher.cpp
  LINKS gpuprof_export gpuprof_service)
