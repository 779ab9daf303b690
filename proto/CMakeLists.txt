find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(out ${PROJECT_BINARY_DIR}/generated)
set(schemas proto/capture.proto proto/control.proto proto/agent.proto)
set(services proto/control.proto proto/agent.proto)
list(TRANSFORM schemas REPLACE "(.*)proto$" "${out}/\\1pb.cc" OUTPUT_VARIABLE messages)
list(TRANSFORM services REPLACE "(.*)proto$" "${out}/\\1grpc.pb.cc" OUTPUT_VARIABLE stubs)
set(headers ${messages} ${stubs})
list(TRANSFORM headers REPLACE "cc$" "h")
file(MAKE_DIRECTORY ${out})

add_custom_command(
  OUTPUT ${messages} ${stubs} ${headers}
  COMMAND protobuf::protoc -I. --cpp_out=${out} ${schemas}
  COMMAND protobuf::protoc -I. --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${services}
  DEPENDS agent.proto capture.proto control.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_custom_target(gpuprof_schemas DEPENDS ${headers})

add_library(gpuprof_proto STATIC ${messages})
target_include_directories(gpuprof_proto SYSTEM PUBLIC ${out})
target_link_libraries(gpuprof_proto PUBLIC protobuf::libprotobuf)

add_library(gpuprof_proto_grpc STATIC ${stubs})
target_link_libraries(gpuprof_proto_grpc PUBLIC gpuprof_proto gpuprof_grpc)

# Apart from the others, since only daemon/symbols uses it.
set(worker ${out}/proto/worker.pb)
add_custom_command(
  OUTPUT ${worker}.cc ${worker}.h
  COMMAND protobuf::protoc -I. --cpp_out=${out} proto/worker.proto
  DEPENDS worker.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_custom_target(gpuprof_worker_schema DEPENDS ${worker}.h)
add_dependencies(gpuprof_schemas gpuprof_worker_schema)
add_library(gpuprof_worker_proto STATIC ${worker}.cc)
add_dependencies(gpuprof_worker_proto gpuprof_worker_schema)
target_include_directories(gpuprof_worker_proto SYSTEM PUBLIC ${out})
target_link_libraries(gpuprof_worker_proto PUBLIC protobuf::libprotobuf)
