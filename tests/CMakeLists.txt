find_package(Catch2 2 REQUIRED)

add_subdirectory(fuzz)
add_subdirectory(programs)
add_subdirectory(sanitizers)
if(NOT GPUPROF_SANITIZE)
  add_subdirectory(fakecuda)
endif()

gpuprof_find_sources(sources unit)
add_executable(unit_tests ${sources} ../agent/cupti/clock_map.cpp ../agent/stream/messages.cpp
  ../agent/stream/notice_wording.cpp ../agent/stream/snapshot_messages.cpp)
target_link_libraries(unit_tests PRIVATE
  gpuprof_client gpuprof_export gpuprof_values Catch2::Catch2WithMain)
target_compile_definitions(unit_tests PRIVATE GPUPROF_SPECIMENS="${PROJECT_BINARY_DIR}/tests/programs")
target_compile_definitions(unit_tests PRIVATE GPUPROF_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# Catch2's macros take long to optimise, and gain nothing by it.
target_compile_options(unit_tests PRIVATE -O0)
add_dependencies(unit_tests specimens)
gpuprof_compile_as_one(unit_tests)
