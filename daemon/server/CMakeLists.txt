# What only gpuprofd needs, and not the service that the CLI hosts.
find_package(OpenSSL REQUIRED)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
find_library(EVENT_ARCHIVE libevent.a REQUIRED)
find_library(EVENT_OPENSSL_ARCHIVE libevent_openssl.a REQUIRED)
add_library(gpuprof_reflection STATIC IMPORTED)
find_library(GRPC_REFLECTION_ARCHIVE libgrpc++_reflection.a REQUIRED)
set_target_properties(gpuprof_reflection PROPERTIES
  IMPORTED_LOCATION ${GRPC_REFLECTION_ARCHIVE} INTERFACE_LINK_LIBRARIES gpuprof_grpc)

set(out ${PROJECT_BINARY_DIR}/generated)
set(health ${out}/daemon/server/health)
add_custom_command(
  OUTPUT ${health}.pb.cc ${health}.pb.h ${health}.grpc.pb.cc ${health}.grpc.pb.h
  COMMAND protobuf::protoc -I. --cpp_out=${out} --grpc_out=${out}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} daemon/server/health.proto
  DEPENDS health.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_custom_target(gpuprof_health_schema DEPENDS ${health}.pb.h)
add_dependencies(gpuprof_schemas gpuprof_health_schema)
add_library(gpuprof_health_proto STATIC ${health}.pb.cc ${health}.grpc.pb.cc)
target_link_libraries(gpuprof_health_proto PUBLIC gpuprof_proto_grpc)

gpuprof_library(server FOLDERS .
  LINKS gpuprof_service gpuprof_health_proto gpuprof_reflection ${EVENT_OPENSSL_ARCHIVE} ${EVENT_ARCHIVE} OpenSSL::SSL
        PkgConfig::systemd PkgConfig::toml)
