#include <sys/mman.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <random>

#include "lib/arch/cpu.h"
#include "lib/os/read_ahead.h"

namespace gpuprof::os {
namespace {

// Each read gives the number of the call that made it.
struct CallCounter : Memory {
  std::size_t read_some(Address /*address*/,
                        std::span<std::byte> into) override {
    std::ranges::fill(into, std::byte{++calls});
    return into.size();
  }
  void read_all(std::span<ReadRequest> requests) override {
    if (!requests.empty()) ++calls;
    for (ReadRequest& request : requests) {
      std::ranges::fill(request.into, std::byte{calls});
      request.done = true;
    }
  }
  std::uint8_t calls = 0;
};

}  // namespace

TEST_CASE("requests that share a range get their own bytes, or fail alone") {
  constexpr std::size_t kPage = arch::kMaxPageSize;
  void* mapped = ::mmap(nullptr, 4 * kPage, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mapped != MAP_FAILED);
  const std::span bytes(static_cast<std::byte*>(mapped), 4 * kPage);
  std::mt19937 random(7);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  REQUIRE(::mprotect(&bytes[2 * kPage], kPage, PROT_NONE) == 0);

  RemoteMemory memory(::getpid());
  for (int round = 0; round < 40; ++round) {
    std::vector<std::size_t> offsets(round == 0 ? 3000 : 30);
    for (std::size_t& offset : offsets) offset = random() % (4 * kPage - 200);
    if (round % 2 == 0) std::ranges::sort(offsets);
    std::vector<std::vector<std::byte>> copies(offsets.size());
    std::vector<ReadRequest> requests(offsets.size());
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      copies[i].resize(1 + random() % (round == 0 ? 2 : 200));
      requests[i] = {std::bit_cast<Address>(mapped) + offsets[i], copies[i]};
    }
    memory.read_all(requests);
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      const bool is_readable =
          offsets[i] + copies[i].size() <= 2 * kPage || offsets[i] >= 3 * kPage;
      REQUIRE(requests[i].done == is_readable);
      if (!is_readable) continue;
      REQUIRE(std::ranges::equal(copies[i],
                                 bytes.subspan(offsets[i], copies[i].size())));
    }
  }
  ::munmap(mapped, bytes.size());
}

TEST_CASE("a repeated round takes one call, and never goes back in time") {
  CallCounter counter;
  ReadAhead memory(counter);
  const auto calls_that_serve = [&](std::initializer_list<Address> addresses) {
    std::vector<int> calls;
    memory.begin_round();
    for (const Address address : addresses) {
      std::uint8_t call = 0;
      ReadRequest request{address, bytes_of(call)};
      memory.read_all({&request, 1});
      calls.push_back(call);
    }
    memory.end_round();
    return calls;
  };
  CHECK(calls_that_serve({8, 16, 24}) == std::vector{1, 2, 3});
  CHECK(calls_that_serve({8, 16, 24}) == std::vector{4, 5, 6});
  CHECK(calls_that_serve({8, 16, 24}) == std::vector{7, 7, 7});
  CHECK(calls_that_serve({8, 99, 16, 24}) == std::vector{8, 9, 10, 11});
  CHECK(calls_that_serve({8, 16, 24}) == std::vector{12, 13, 14});
}

}  // namespace gpuprof::os
