# Makes gpuprof_bpf_program, which holds the compiled copier.bpf.c as data.
find_program(BPF_CLANG NAMES clang NO_CACHE)
if(NOT BPF_CLANG)
  message(FATAL_ERROR "clang is missing. On Debian 12, as root: apt-get install clang")
endif()
set(object ${CMAKE_CURRENT_BINARY_DIR}/copier.bpf.o)
# With this target, clang does not look for the headers of the host's architecture.
add_custom_command(OUTPUT ${object}
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
          -Wall $<$<BOOL:${GPUPROF_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}
          -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/copier.bpf.c -o ${object}
  DEPENDS copier.bpf.c exchange.h
  COMMAND_EXPAND_LISTS VERBATIM)
file(CONFIGURE OUTPUT program.cpp CONTENT [[
__asm__(".section .rodata\n.balign 8\n.global gpuprof_bpf_program, gpuprof_bpf_program_size\n"
        "gpuprof_bpf_program: .incbin \"${object}\"\n"
        "1: .balign 8\ngpuprof_bpf_program_size: .quad 1b - gpuprof_bpf_program\n.previous");
]])
add_library(gpuprof_bpf_program STATIC ${CMAKE_CURRENT_BINARY_DIR}/program.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/program.cpp PROPERTIES OBJECT_DEPENDS ${object})
