gpuprof_library(base SOURCES base/text.cpp LINKS fmt::fmt)

# System call names come from the kernel's headers.
execute_process(
  COMMAND ${CMAKE_C_COMPILER} -dM -E -include sys/syscall.h -xc /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" syscalls "${macros}")
list(TRANSFORM syscalls REPLACE "__NR_([a-z0-9_]+) ([0-9]+)" "{\\2, \"\\1\"},")
list(JOIN syscalls "\n" syscalls)
file(CONFIGURE OUTPUT syscall_names.inc CONTENT "${syscalls}\n")

gpuprof_library(os
  SOURCES os/arch.cpp os/descriptors.cpp os/file.cpp os/freezer.cpp os/instructions.cpp os/loaded_elf.cpp
          os/memory.cpp os/process.cpp os/ptrace_stop.cpp
          os/program_image.cpp os/refusal.cpp os/scheduling.cpp os/thread_borrowing.cpp
          os/thread_probe.cpp os/thread_stopper.cpp
  LINKS gpuprof_base Threads::Threads)
target_include_directories(gpuprof_os PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

gpuprof_library(cpython
  SOURCES cpython/async_tasks.cpp cpython/code_cache.cpp cpython/interpreters.cpp
          cpython/layout.cpp cpython/line_table.cpp cpython/objects.cpp cpython/runtime.cpp
          cpython/snapshot.cpp cpython/stack_reader.cpp cpython/version.cpp
  LINKS gpuprof_os)

gpuprof_library(capture
  SOURCES capture/chunk_builder.cpp capture/format.cpp capture/reader.cpp capture/trim.cpp
  LINKS gpuprof_base gpuprof_proto PkgConfig::zstd)

gpuprof_library(control SOURCES control/agent_file.cpp control/socket.cpp LINKS gpuprof_os)

# The agent takes the few functions that it needs from these.
foreach(target gpuprof_base gpuprof_os gpuprof_cpython)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
endforeach()
