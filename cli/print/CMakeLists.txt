gpuprof_library(print
  SOURCES diagnosis.cpp gpu_summary.cpp json.cpp memory_summary.cpp ncu_command.cpp progress.cpp
          stack_dump.cpp text_report.cpp words.cpp
          json_diagnosis.cpp merged_stacks.cpp rank_summary.cpp
  LINKS gpuprof_export nlohmann_json::nlohmann_json)
