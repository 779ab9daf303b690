# What works on captures alone, and never sees a live process.
gpuprof_library(analysis
  SOURCES blame.cpp compile_time.cpp episodes.cpp event_loader.cpp explanations.cpp findings.cpp
          frame_rules.cpp gpu_time.cpp hangs.cpp idle_time.cpp loader_workers.cpp memory_findings.cpp
          memory_loader.cpp moments.cpp phrases.cpp pool_replay.cpp profile.cpp rank_phrases.cpp rank_time.cpp
          ranks.cpp rows.cpp stack_facts.cpp stack_tree.cpp steps.cpp straggler_text.cpp
          stragglers.cpp time_findings.cpp view.cpp waits.cpp
  LINKS gpuprof_capture)
