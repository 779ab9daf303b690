gpuprof_library(native
  SOURCES call_checker.cpp cfi_stepper.cpp debug_files.cpp debug_info.cpp elf_file.cpp
          file_rights.cpp local_symbolizer.cpp mapped_file.cpp merge.cpp module.cpp
          symbol_table.cpp target_files.cpp unwinder.cpp
  LINKS gpuprof_os PkgConfig::dw PkgConfig::unwind ZLIB::ZLIB ${IBERTY_LIBRARY})

add_subdirectory(worker)
