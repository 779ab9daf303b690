# Every build has this target, so that the linters cover it. Only that of tools/sanitize can link it.
gpuprof_find_sources(sources .)
add_executable(fuzzer EXCLUDE_FROM_ALL ${sources} ../unit/cpython/fake_python.cpp)
target_link_libraries(fuzzer PRIVATE gpuprof_client gpuprof_server gpuprof_values gpuprof_viewer)
target_compile_definitions(fuzzer PRIVATE
  GPUPROF_SOURCE="${PROJECT_SOURCE_DIR}" GPUPROF_SPECIMENS="${PROJECT_BINARY_DIR}/tests/programs")
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
add_dependencies(fuzzer specimens)
gpuprof_compile_as_one(fuzzer)
