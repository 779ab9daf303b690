# What works on captures alone, and never sees a live process.
gpuprof_library(analysis
  SOURCES event_loader.cpp findings.cpp frame_rules.cpp gpu_time.cpp memory_findings.cpp
          memory_loader.cpp pool_replay.cpp profile.cpp rows.cpp stack_tree.cpp view.cpp
  LINKS gpuprof_capture)
