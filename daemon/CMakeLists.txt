gpuprof_library(native
  SOURCES native/call_checker.cpp native/cfi_stepper.cpp native/debug_files.cpp native/debug_info.cpp native/elf_file.cpp
          native/mapped_file.cpp native/merge.cpp native/module.cpp native/symbol_table.cpp
          native/unwinder.cpp
  LINKS gpuprof_os PkgConfig::dw PkgConfig::unwind ZLIB::ZLIB ${IBERTY_LIBRARY})

gpuprof_library(sampler
  SOURCES sampler/address_space.cpp sampler/agent_presence.cpp sampler/event_recorder.cpp
          sampler/labels.cpp sampler/pacer.cpp sampler/process_tree.cpp
          sampler/recorder.cpp sampler/sampler.cpp sampler/session.cpp sampler/snapshot_recorder.cpp sampler/stack_interner.cpp
          sampler/target.cpp sampler/target_thread.cpp
  LINKS gpuprof_native gpuprof_cpython gpuprof_capture nlohmann_json::nlohmann_json)

gpuprof_library(gpu
  SOURCES gpu/agent_link.cpp gpu/c_library.cpp gpu/device_monitor.cpp gpu/gpu_watch.cpp gpu/injection.cpp
          gpu/safe_point.cpp
  LINKS gpuprof_sampler gpuprof_control gpuprof_proto_grpc ${CMAKE_DL_LIBS})
target_include_directories(gpuprof_gpu SYSTEM PRIVATE ${GPUPROF_CUDA_HEADERS}/13.0)

gpuprof_library(service
  SOURCES service/access.cpp service/connection.cpp service/diagnosis.cpp service/listener.cpp
          service/service.cpp service/spool.cpp
  LINKS gpuprof_gpu spdlog::spdlog)

add_executable(gpuprofd main.cpp)
target_link_libraries(gpuprofd PRIVATE gpuprof_service CLI11::CLI11)
