# What works on captures alone, and never sees a live process.
gpuprof_library(analysis
  SOURCES analysis/event_loader.cpp analysis/frame_rules.cpp analysis/gpu_time.cpp
          analysis/memory_findings.cpp analysis/memory_loader.cpp analysis/pool_replay.cpp
          analysis/profile.cpp analysis/rows.cpp analysis/stack_tree.cpp
          analysis/view.cpp
  LINKS gpuprof_capture)

gpuprof_library(export
  SOURCES export/folded.cpp export/formats.cpp export/memory_snapshot.cpp export/output.cpp
          export/svg.cpp export/tree_writer.cpp
  LINKS gpuprof_analysis gpuprof_os nlohmann_json::nlohmann_json)

gpuprof_library(print
  SOURCES print/gpu_summary.cpp print/json.cpp print/memory_summary.cpp print/progress.cpp
          print/stack_dump.cpp print/text_report.cpp print/words.cpp
  LINKS gpuprof_export nlohmann_json::nlohmann_json)

gpuprof_library(values SOURCES values.cpp LINKS gpuprof_analysis)

gpuprof_library(live
  SOURCES live/capture_file.cpp live/child.cpp live/client.cpp live/signal_watcher.cpp
  LINKS gpuprof_export gpuprof_service)

add_executable(gpuprof
  main.cpp command_line.cpp
  commands/agent_path.cpp commands/capture.cpp commands/doctor.cpp commands/dump.cpp
  commands/export.cpp commands/ps.cpp
  commands/recording.cpp commands/report.cpp commands/run.cpp commands/snapshot.cpp)
target_link_libraries(gpuprof PRIVATE gpuprof_live gpuprof_print gpuprof_values CLI11::CLI11)
