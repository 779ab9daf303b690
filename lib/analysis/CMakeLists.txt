gpuprof_library(analysis
  SOURCES findings.cpp explanations.cpp phrases.cpp rank_phrases.cpp straggler_text.cpp
  FOLDERS query evidence time memory ranks LINKS gpuprof_profile)
gpuprof_library(diff FOLDERS diff LINKS gpuprof_analysis)
