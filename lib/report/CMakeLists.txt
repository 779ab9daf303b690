set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS export/flame/flame_graph.js)
file(READ export/flame/flame_graph.js script)
file(CONFIGURE OUTPUT generated/lib/report/export/flame/flame_graph_script.h @ONLY CONTENT [[
#pragma once
inline constexpr const char* kFlameGraphScript = R"js(@script@)js";
]])

gpuprof_library(text
  SOURCES output.cpp pending_file.cpp FOLDERS words findings text json incidents
  LINKS gpuprof_diff gpuprof_os nlohmann_json::nlohmann_json ZLIB::ZLIB)
gpuprof_library(export FOLDERS export LINKS gpuprof_text)
target_include_directories(gpuprof_export PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_subdirectory(viewer)
