#include "daemon/service/connection.h"

#include <grpc/grpc.h>

#include <array>
#include <catch2/catch.hpp>

#include "lib/os/descriptors.h"

namespace gpuprof::service {
namespace {

TEST_CASE("the end of the last connection does not shut gRPC down") {
  std::array<os::Fd, 2> ends = os::socket_pair_for_connection();
  Service service("");
  { const Connection connection(service, Caller::self(), std::move(ends[1])); }
  CHECK(grpc_is_initialized() != 0);
}

}  // namespace
}  // namespace gpuprof::service
