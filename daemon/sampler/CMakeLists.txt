gpuprof_library(sampler
  SOURCES address_space.cpp agent_presence.cpp event_recorder.cpp job.cpp labels.cpp pacer.cpp
          process_tree.cpp rank.cpp recorder.cpp sampler.cpp selection.cpp session.cpp shared_process.cpp
          snapshot_recorder.cpp stack_interner.cpp symbolizers.cpp target.cpp target_thread.cpp
  LINKS gpuprof_symbols gpuprof_cpython gpuprof_capture simdjson::simdjson)
