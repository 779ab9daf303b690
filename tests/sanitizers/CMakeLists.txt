# Every build has these targets, so that the linters cover them.
foreach(name grpc_locks worker_limits)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(${name} PRIVATE gpuprof_settings)
  # They run before a sanitizer has started, or as a part of it.
  target_compile_options(${name} PRIVATE -fno-sanitize=all -Wno-unused-command-line-argument)
endforeach()

if(GPUPROF_SANITIZE)
  target_link_libraries(gpuprofd PRIVATE worker_limits)
  target_link_options(gpuprofd PRIVATE LINKER:--wrap=setrlimit)
endif()

if(GPUPROF_SANITIZE STREQUAL thread)
  # TSan can tell gRPC's code from ours only if it is in shared libraries.
  set_property(TARGET gpuprof_grpc PROPERTY INTERFACE_LINK_LIBRARIES ${grpc_LIBRARIES} protobuf::libprotobuf)
  target_link_libraries(gpuprofd PRIVATE grpc_locks)
endif()
