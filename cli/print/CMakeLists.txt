gpuprof_library(print
  SOURCES gpu_summary.cpp json.cpp memory_summary.cpp progress.cpp stack_dump.cpp text_report.cpp
          words.cpp
  LINKS gpuprof_export nlohmann_json::nlohmann_json)
