gpuprof_library(base FOLDERS base LINKS fmt::fmt)

# System call names come from the kernel's headers.
execute_process(
  COMMAND ${CMAKE_C_COMPILER} -dM -E -include sys/syscall.h -xc /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" syscalls "${macros}")
list(TRANSFORM syscalls REPLACE "__NR_([a-z0-9_]+) ([0-9]+)" "{\\2, \"\\1\"},")
list(JOIN syscalls "\n" syscalls)
file(CONFIGURE OUTPUT syscall_names.inc CONTENT "${syscalls}\n")

gpuprof_library(arch SOURCES arch/syscalls.cpp arch/thread_borrowing.cpp FOLDERS arch/${CMAKE_SYSTEM_PROCESSOR}
  LINKS gpuprof_base)
target_include_directories(gpuprof_arch PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

gpuprof_library(os FOLDERS os LINKS gpuprof_arch Threads::Threads)
gpuprof_library(cpython FOLDERS cpython LINKS gpuprof_os)

gpuprof_library(capture FOLDERS capture LINKS gpuprof_base gpuprof_proto PkgConfig::zstd)

gpuprof_library(control FOLDERS control LINKS gpuprof_os)

gpuprof_library(frameworks FOLDERS frameworks LINKS gpuprof_base)
gpuprof_library(profile FOLDERS profile LINKS gpuprof_frameworks gpuprof_capture simdjson::simdjson Threads::Threads ZLIB::ZLIB)
add_subdirectory(analysis)
add_subdirectory(report)

# The agent takes the few functions that it needs from these.
foreach(target gpuprof_base gpuprof_arch gpuprof_os gpuprof_cpython)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
endforeach()
