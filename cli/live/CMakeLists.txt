gpuprof_library(live
  SOURCES capture_file.cpp child.cpp client.cpp signal_watcher.cpp step_counter.cpp
  LINKS gpuprof_export gpuprof_service)
