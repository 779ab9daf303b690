gpuprof_library(print
  SOURCES diagnosis.cpp gpu_summary.cpp json.cpp json_diagnosis.cpp memory_summary.cpp
          merged_stacks.cpp ncu_command.cpp progress.cpp quality.cpp rank_summary.cpp stack_dump.cpp
          text_report.cpp words.cpp
  LINKS gpuprof_export nlohmann_json::nlohmann_json)
