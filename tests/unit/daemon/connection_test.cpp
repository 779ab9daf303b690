#include "daemon/service/connection.h"

#include <grpc/grpc.h>
#include <sys/socket.h>

#include <array>
#include <catch2/catch.hpp>

namespace gpuprof::service {
namespace {

TEST_CASE("the end of the last connection does not shut gRPC down") {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) ==
          0);
  const os::Fd client(ends[0]);
  Service service("");
  { const Connection connection(service, Caller::self(), os::Fd(ends[1])); }
  CHECK(grpc_is_initialized() != 0);
}

}  // namespace
}  // namespace gpuprof::service
