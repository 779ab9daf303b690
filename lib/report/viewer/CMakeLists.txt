# The scripts are joined in this order, and share one scope.
set(scripts
  dom.js words.js model/data.js model/state.js colors.js model/stacks.js model/threads.js model/memory.js
  model/metrics.js model/rows.js model/modules.js timeline/lanes.js timeline/tracks.js timeline/collectives.js
  surface.js timeline/time_axis.js
  views/overview.js views/diagnosis.js toolbar.js timeline/track_painter.js timeline/details.js timeline/timeline.js
  views/memory_chart.js views/flame_tree.js views/flame_graph.js views/tables.js views/source.js views/ranks.js
  views/model_tree.js views/step_strip.js main.js)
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

gpuprof_library(viewer FOLDERS . LINKS gpuprof_export gpuprof_viewer_assets ZLIB::ZLIB)
