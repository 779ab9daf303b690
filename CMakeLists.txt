cmake_minimum_required(VERSION 3.22)
project(gpuprof VERSION 0.1.0 LANGUAGES C CXX)

option(GPUPROF_TESTS "Build the unit tests" OFF)
option(GPUPROF_WERROR "Treat compiler warnings as errors" OFF)
set(GPUPROF_CUDA_HEADERS "" CACHE PATH "NVIDIA's headers, a folder for each release; the tests need them")
if(GPUPROF_TESTS AND NOT EXISTS "${GPUPROF_CUDA_HEADERS}/13.0/cupti.h")
  message(FATAL_ERROR "NVIDIA's headers are missing. Run tools/test, which fetches them.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-fstack-protector-strong -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # A byte of text is to be the same number as on x86-64. GCC's notes are about its releases before 10.
  add_compile_options(-fsigned-char -Wno-psabi)
endif()
add_link_options(LINKER:--as-needed)
include(cmake/sanitizers.cmake)

# pip and a plain cmake install nothing, so name all that is needed before the first search fails.
find_package(PkgConfig)
# Not pkg_check_modules, which takes seconds to work out gRPC's flags.
execute_process(
  COMMAND ${PKG_CONFIG_EXECUTABLE} --exists CLI11 grpc++ libbpf libdw libevent libnghttp2 libsystemd libunwind-generic
          libzstd ncursesw openssl protobuf simdjson spdlog tomlplusplus
  RESULT_VARIABLE missing)
if(NOT missing EQUAL 0)
  file(READ tools/requirements/build-packages.txt packages)
  string(REPLACE "\n" " " packages ${packages})
  message(FATAL_ERROR "Libraries are missing. On Debian 12, as root:\n apt-get install ${packages}")
endif()

find_package(Threads REQUIRED)
find_package(spdlog REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(unwind REQUIRED IMPORTED_TARGET libunwind-generic)
# Or libunwind would also unwind C++ exceptions. It needs a pipe for that, and so aborts the program at a
# throw when descriptors have run out.
set_property(TARGET PkgConfig::unwind PROPERTY INTERFACE_LINK_LIBRARIES gcc_s ${unwind_LINK_LIBRARIES})
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(BPF_LIBRARY libbpf.a REQUIRED)

# As shared libraries, gRPC and what it needs are 50 files, which double the start-up time of every
# command and symbol worker. OpenSSL and c-ares stay shared, for the system's security updates.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
pkg_check_modules(grpc REQUIRED grpc++)
list(TRANSFORM grpc_STATIC_LIBRARIES REPLACE "^(grpc.*|gpr|upb|re2|address_sorting|absl_.*)$" "-l:lib\\1.a")
add_library(gpuprof_grpc INTERFACE)
target_include_directories(gpuprof_grpc SYSTEM INTERFACE ${grpc_INCLUDE_DIRS})
target_compile_options(gpuprof_grpc INTERFACE ${grpc_CFLAGS_OTHER})
target_link_directories(gpuprof_grpc INTERFACE ${grpc_LIBRARY_DIRS})
target_link_libraries(gpuprof_grpc INTERFACE ${grpc_STATIC_LIBRARIES} protobuf::libprotobuf)

# Settings for our own code, as opposed to generated code.
add_library(gpuprof_settings INTERFACE)
target_include_directories(gpuprof_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(gpuprof_settings INTERFACE GPUPROF_VERSION="${PROJECT_VERSION}")
target_compile_options(gpuprof_settings INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor $<$<BOOL:${GPUPROF_WERROR}>:-Werror>
  # GCC 12 reports this for every checked use of an empty std::optional.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

# Reading Protobuf's and gRPC's headers costs more than compiling our code, so a target's sources are
# compiled as one. Their file-local names must therefore differ.
function(gpuprof_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes the included sources for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# Sets `output` to the sources in the folders, and in those below them.
function(gpuprof_find_sources output)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${output} ${sources} PARENT_SCOPE)
endfunction()

# gpuprof_library(NAME FOLDERS ... SOURCES ... LINKS ...) makes the target gpuprof_NAME.
function(gpuprof_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;SOURCES;LINKS")
  if(arg_FOLDERS)
    gpuprof_find_sources(found ${arg_FOLDERS})
  endif()
  add_library(gpuprof_${name} STATIC ${arg_SOURCES} ${found})
  target_link_libraries(gpuprof_${name} PUBLIC gpuprof_settings ${arg_LINKS})
  gpuprof_compile_as_one(gpuprof_${name})
endfunction()

add_subdirectory(proto)
add_subdirectory(lib)
add_subdirectory(agent)
add_subdirectory(daemon)
add_subdirectory(cli)
add_subdirectory(packaging)
if(GPUPROF_TESTS)
  add_subdirectory(tests)
endif()
