gpuprof_library(sampler
  SOURCES address_space.cpp agent_presence.cpp event_recorder.cpp labels.cpp pacer.cpp
          process_tree.cpp recorder.cpp sampler.cpp session.cpp snapshot_recorder.cpp
          stack_interner.cpp target.cpp target_thread.cpp
          job.cpp selection.cpp shared_process.cpp
  LINKS gpuprof_native gpuprof_cpython gpuprof_capture nlohmann_json::nlohmann_json)
