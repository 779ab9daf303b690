# Native code for the tests to look at. None of it is sanitized.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Debian 12 signs no return addresses, but Ubuntu does.
  add_compile_options(-mbranch-protection=standard)
endif()

foreach(name allocations c10 callbacks harm_meter no_unwind_entry registers slow_listen yama_shim)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE gpuprof_settings)
endforeach()

# The tests link this with each interpreter.
add_library(embedder STATIC embedder.cpp)
target_link_libraries(embedder PRIVATE gpuprof_settings)
set_target_properties(embedder PROPERTIES POSITION_INDEPENDENT_CODE ON)

# One library for the symbolizer, from each compiler in each form.
find_program(CLANGXX clang++ REQUIRED)
find_program(GXX g++ REQUIRED)
find_program(DWZ dwz REQUIRED)
add_custom_command(
  OUTPUT specimens.stamp
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make_specimens ${GXX} ${CLANGXX} ${CMAKE_CURRENT_SOURCE_DIR}/specimen.cpp
  COMMAND ${CMAKE_COMMAND} -E touch specimens.stamp
  DEPENDS make_specimens specimen.cpp)
add_custom_target(specimens DEPENDS specimens.stamp)
# So that the compiler's warnings and the linters cover it too.
add_library(specimen OBJECT specimen.cpp)
target_link_libraries(specimen PRIVATE gpuprof_settings)

add_executable(framework_names framework_names.cpp)
target_link_libraries(framework_names PRIVATE gpuprof_settings)
set_target_properties(framework_names PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
