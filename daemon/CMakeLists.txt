gpuprof_library(native
  SOURCES native/call_checker.cpp native/cfi_stepper.cpp native/debug_files.cpp native/debug_info.cpp native/elf_file.cpp
          native/mapped_file.cpp native/merge.cpp native/module.cpp native/symbol_table.cpp
          native/unwinder.cpp
  LINKS gpuprof_os PkgConfig::dw PkgConfig::unwind ZLIB::ZLIB ${IBERTY_LIBRARY})

gpuprof_library(sampler
  SOURCES sampler/address_space.cpp sampler/labels.cpp sampler/pacer.cpp sampler/process_tree.cpp
          sampler/recorder.cpp sampler/sampler.cpp sampler/session.cpp sampler/stack_interner.cpp
          sampler/target.cpp sampler/target_thread.cpp
  LINKS gpuprof_native gpuprof_cpython gpuprof_capture)

gpuprof_library(service
  SOURCES service/access.cpp service/connection.cpp service/diagnosis.cpp service/listener.cpp
          service/service.cpp service/spool.cpp
  LINKS gpuprof_sampler gpuprof_control gpuprof_proto_grpc spdlog::spdlog)

add_executable(gpuprofd main.cpp)
target_link_libraries(gpuprofd PRIVATE gpuprof_service CLI11::CLI11)
