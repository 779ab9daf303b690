find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(out ${PROJECT_BINARY_DIR}/generated)
set(messages ${out}/proto/capture.pb.cc ${out}/proto/control.pb.cc)
set(stubs ${out}/proto/control.grpc.pb.cc)
set(headers ${out}/proto/capture.pb.h ${out}/proto/control.pb.h ${out}/proto/control.grpc.pb.h)
file(MAKE_DIRECTORY ${out})

add_custom_command(
  OUTPUT ${messages} ${stubs} ${headers}
  COMMAND protobuf::protoc -I. --cpp_out=${out} proto/capture.proto proto/control.proto
  COMMAND protobuf::protoc -I. --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} proto/control.proto
  DEPENDS capture.proto control.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_library(gpuprof_proto STATIC ${messages})
target_include_directories(gpuprof_proto SYSTEM PUBLIC ${out})
target_link_libraries(gpuprof_proto PUBLIC protobuf::libprotobuf)

add_library(gpuprof_proto_grpc STATIC ${stubs})
target_link_libraries(gpuprof_proto_grpc PUBLIC gpuprof_proto PkgConfig::grpc)
