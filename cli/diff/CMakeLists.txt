gpuprof_library(diff
  SOURCES alignment.cpp blocks.cpp comparison.cpp flame.cpp identities.cpp json.cpp noise.cpp
          pace.cpp periods.cpp rows.cpp text.cpp
  LINKS gpuprof_print)
