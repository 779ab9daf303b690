#include "daemon/symbols/generated/perf_map.h"

#include <fmt/core.h>

#include <catch2/catch.hpp>

namespace gpuprof::symbols {

TEST_CASE("a perf map's later entries replace all that they overlap") {
  PerfMap map;
  map.append("100 20 first\n120 20 second\n0x140 0x20 third one\n110 1");
  CHECK(map.name_at(0x110) == "first");
  map.append("1 new\n");
  CHECK(map.name_at(0x10F).empty());
  CHECK(map.name_at(0x120) == "new");
  CHECK(map.name_at(0x121).empty());
  CHECK(map.name_at(0x15F) == "third one");
  CHECK(map.name_at(0x160).empty());
}

TEST_CASE("a perf map that is full names no more, and nothing falsely") {
  PerfMap map;
  const std::string name(PerfMap::kMaxNameBytes, 'x');
  const std::size_t count = PerfMap::kMaxBytes / name.size();
  for (std::size_t i = 1; i <= count; ++i) {
    map.append(fmt::format("{:x} 1 {}\n", i, name));
  }
  CHECK(map.name_at(count).empty());
  CHECK(map.name_at(1) == name);
  map.append("1 1 reused\n");
  CHECK(map.name_at(1) != name);
}

}  // namespace gpuprof::symbols
