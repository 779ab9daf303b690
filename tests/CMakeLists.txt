find_package(Catch2 2 REQUIRED)

add_subdirectory(programs)
if(NOT GPUPROF_SANITIZE)
  add_subdirectory(fakecuda)
endif()

add_executable(unit_tests
  unit/agent_test.cpp ../agent/cupti/clock_map.cpp
  unit/analysis_test.cpp unit/capture_test.cpp unit/cpython_test.cpp unit/events_test.cpp unit/fake_python.cpp
  unit/hosts_test.cpp unit/import_test.cpp unit/os_test.cpp unit/pacer_test.cpp unit/recorder_test.cpp unit/symbolizer_test.cpp
  unit/text_test.cpp unit/unwinder_test.cpp)
target_link_libraries(unit_tests PRIVATE
  gpuprof_hosts gpuprof_import gpuprof_sampler gpuprof_print gpuprof_values Catch2::Catch2WithMain)
target_compile_definitions(unit_tests PRIVATE GPUPROF_SPECIMENS="${PROJECT_BINARY_DIR}/tests/programs")
# Catch2's macros take long to optimise, and gain nothing by it.
target_compile_options(unit_tests PRIVATE -O0)
add_dependencies(unit_tests specimens)
gpuprof_compile_as_one(unit_tests)
