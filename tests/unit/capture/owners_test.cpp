// Which of a model's storages are older than the window.
#include <catch2/catch.hpp>
#include <vector>

#include "lib/capture/chunk_builder.h"
#include "lib/capture/events.h"
#include "lib/profile/chunks/profile_loader.h"

namespace gpuprof::profile {
namespace {

// A capture of the pool "cpu", whose owners are read at the time 50.
class OwnedPool {
 public:
  OwnedPool() {
    for (const auto kind : {v1::EventType::ALLOCATION, v1::EventType::FREE}) {
      v1::EventType& type = *events_.add_types();
      type.set_kind(kind);
      type.set_name(builder_.string("cpu"));
    }
    owners_.set_time_ns(50);
  }

  void allocate(Nanos time, std::uint64_t address, std::uint64_t size) {
    writer_.add({.type = 0, .start = time, .id = address, .amount = size});
  }
  void free(Nanos time, std::uint64_t address) {
    writer_.add({.type = 1, .start = time, .id = address});
  }
  void own(v1::Owners::Role role, std::uint64_t address, std::uint64_t size,
           bool transient = false) {
    v1::Owners::Storage& storage = *owners_.add_storages();
    storage.set_address(address);
    storage.set_size(size);
    storage.set_device(-1);
    storage.set_role(role);
    storage.set_transient(transient);
  }
  void drop_events() { events_.set_dropped_host(1); }

  MemoryPool load(TimeRange range = {}) {
    ProfileLoader loader({.range = range, .memory_events = true});
    loader.add(builder_.finish_unencoded(100));
    return std::move(loader).finish().pools.at(0);
  }

 private:
  capture::ChunkBuilder builder_{{}, 0};
  v1::Events& events_ = *builder_.chunk().add_events();
  v1::Owners& owners_ = *builder_.chunk().add_owners();
  capture::EventWriter writer_{events_};
};

std::vector<std::uint64_t> old_addresses(const MemoryPool& pool) {
  std::vector<std::uint64_t> addresses;
  addresses.reserve(pool.old_blocks.size());
  for (const OldBlock& block : pool.old_blocks) {
    addresses.push_back(block.address);
  }
  return addresses;
}

TEST_CASE("a storage that the window allocated counts once") {
  OwnedPool capture;
  capture.own(v1::Owners::PARAMETER, 1, 1000);
  capture.own(v1::Owners::GRADIENT, 2, 100);  // Live at the end.
  capture.own(v1::Owners::GRADIENT, 3, 10);   // Freed.
  capture.own(v1::Owners::GRADIENT, 4, 1);    // Where an old block had been.
  capture.free(5, 4);
  capture.allocate(10, 2, 100);
  capture.allocate(20, 3, 10);
  capture.allocate(30, 4, 1);
  capture.free(60, 3);

  const MemoryPool pool = capture.load();
  CHECK(old_addresses(pool) == std::vector<std::uint64_t>{1});
  CHECK(pool.all_owned()[Owner::kGradients] == 111);
  CHECK(pool.peak.allocated == 1111);
  CHECK(pool.end.allocated == 1101);
}

TEST_CASE("an old storage counts until it is freed") {
  OwnedPool capture;
  capture.own(v1::Owners::PARAMETER, 1, 1000);
  capture.allocate(10, 2, 100);
  capture.free(70, 1);
  capture.free(80, 2);

  SECTION("in the whole capture") {
    const MemoryPool pool = capture.load();
    CHECK(pool.peak.allocated == 1100);
    CHECK(pool.end.allocated == 0);
    REQUIRE(pool.events.size() == 3);
    CHECK(pool.events[1].size == 1000);
  }
  SECTION("before that") { CHECK(capture.load({0, 60}).end.allocated == 1100); }
  SECTION("after that") { CHECK(capture.load({75, 99}).old_blocks.empty()); }
}

TEST_CASE("a storage that comes and goes is old only if no event is missing") {
  OwnedPool capture;
  capture.own(v1::Owners::GRADIENT, 1, 1000, /*transient=*/true);
  capture.allocate(90, 2, 100);
  const bool is_whole = GENERATE(true, false);
  if (!is_whole) capture.drop_events();
  CHECK(capture.load().old_blocks.size() == (is_whole ? 1 : 0));
}

}  // namespace
}  // namespace gpuprof::profile
