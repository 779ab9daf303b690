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

# Apart from the others, since only one folder of daemon/ uses each.
foreach(name worker ring incident_worker)
  set(stem ${out}/proto/${name}.pb)
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc -I. --cpp_out=${out} proto/${name}.proto
    DEPENDS ${name}.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_custom_target(gpuprof_${name}_schema DEPENDS ${stem}.h)
  add_dependencies(gpuprof_schemas gpuprof_${name}_schema)
  add_library(gpuprof_${name}_proto STATIC ${stem}.cc)
  add_dependencies(gpuprof_${name}_proto gpuprof_${name}_schema)
  target_include_directories(gpuprof_${name}_proto SYSTEM PUBLIC ${out})
  target_link_libraries(gpuprof_${name}_proto PUBLIC protobuf::libprotobuf)
endforeach()
