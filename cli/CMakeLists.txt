foreach(folder analysis import export print diff viewer top certs hosts live fleet)
  add_subdirectory(${folder})
endforeach()

gpuprof_library(values SOURCES values.cpp LINKS gpuprof_analysis)

add_executable(gpuprof
  main.cpp command_line.cpp
  commands/agent_path.cpp commands/capture.cpp commands/captures.cpp commands/diff.cpp
  commands/doctor.cpp commands/dump.cpp commands/export.cpp commands/formats.cpp
  commands/gputrace.cpp commands/ps.cpp commands/recording.cpp commands/report.cpp commands/run.cpp
  commands/snapshot.cpp commands/targets.cpp commands/top.cpp commands/view.cpp)
target_link_libraries(gpuprof PRIVATE
  gpuprof_certs gpuprof_diff gpuprof_fleet gpuprof_import gpuprof_print gpuprof_top gpuprof_values
  gpuprof_viewer
  CLI11::CLI11)
gpuprof_compile_as_one(gpuprof)
