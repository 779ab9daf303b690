set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS flame_graph.js)
file(READ flame_graph.js script)
file(CONFIGURE OUTPUT generated/cli/export/flame_graph_script.h @ONLY CONTENT [[
#pragma once
inline constexpr const char* kFlameGraphScript = R"js(@script@)js";
]])

gpuprof_library(export
  SOURCES chrome.cpp chrome_names.cpp chrome_slices.cpp chrome_tracks.cpp flame_graph.cpp folded.cpp
    json_text.cpp labelled_stacks.cpp memory_snapshot.cpp output.cpp pending_file.cpp pprof.cpp
    selection.cpp speedscope.cpp svg.cpp tree_writer.cpp
  LINKS gpuprof_analysis gpuprof_os nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(gpuprof_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
