gpuprof_library(export
  SOURCES folded.cpp labelled_stacks.cpp memory_snapshot.cpp output.cpp svg.cpp tree_writer.cpp
  LINKS gpuprof_analysis gpuprof_os nlohmann_json::nlohmann_json)
