# The scripts are joined in this order, and share one scope.
set(scripts
  dom.js words.js data.js state.js colors.js stacks.js threads.js memory.js metrics.js rows.js
  lanes.js tracks.js surface.js time_axis.js
  overview.js diagnosis.js toolbar.js track_painter.js details.js timeline.js memory_chart.js
  flame_tree.js flame_graph.js tables.js ranks.js main.js)
list(TRANSFORM scripts PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/page/)
set(styles ${CMAKE_CURRENT_SOURCE_DIR}/page/theme.css ${CMAKE_CURRENT_SOURCE_DIR}/page/layout.css)
set(body ${CMAKE_CURRENT_SOURCE_DIR}/page/body.html)

add_custom_command(OUTPUT assets.cpp
  COMMAND ${CMAKE_COMMAND} "-DBODY=${body}" "-DSTYLES=${styles}" "-DSCRIPTS=${scripts}"
          -DOUTPUT=assets.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${body} ${styles} ${scripts}
  VERBATIM)
add_library(gpuprof_viewer_assets OBJECT ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_include_directories(gpuprof_viewer_assets PRIVATE ${PROJECT_SOURCE_DIR})

gpuprof_library(viewer
  SOURCES diagnosis_tables.cpp html.cpp memory_tables.cpp overview_tables.cpp scope.cpp
          rank_tables.cpp stack_tables.cpp table.cpp timeline_tables.cpp
  LINKS gpuprof_print gpuprof_viewer_assets ZLIB::ZLIB)
