#include "daemon/symbols/remote/symbol_cache.h"

#include <catch2/catch.hpp>

namespace gpuprof::symbols {
namespace {

Symbol symbol_named(std::string name) {
  Symbol symbol;
  symbol.locations.emplace_back().function = std::move(name);
  return symbol;
}

}  // namespace

TEST_CASE("a kept name is for one caller, owner and file, and for a while") {
  SymbolCache cache;
  const SymbolCache::File file{1000, 1000, "ab12", 4096};
  cache.add(file, 16, symbol_named("work"), 0);
  cache.add(file, 32, symbol_named(""), 0);
  CHECK(cache.find(file, 16, 1)
            .value_or(symbol_named(""))
            .locations[0]
            .function == "work");
  CHECK_FALSE(cache.find(file, 32, 1));
  CHECK_FALSE(cache.find({0, 1000, "ab12", 4096}, 16, 1));
  CHECK_FALSE(cache.find({1000, 1001, "ab12", 4096}, 16, 1));
  CHECK_FALSE(cache.find({1000, 1000, "ab12", 2048}, 16, 1));
  CHECK_FALSE(cache.find(file, 16, SymbolCache::kLifetime + 1));
}

TEST_CASE("over their bound, the names of the oldest file go") {
  SymbolCache cache(10'000);
  const auto file = [](int number) {
    return SymbolCache::File{0, 0, std::to_string(number), 1};
  };
  for (int number = 0; number < 20; ++number) {
    cache.add(file(number), 0, symbol_named(std::string(1000, 'f')), number);
  }
  for (int number = 0; number < 10; ++number) {
    CHECK_FALSE(cache.find(file(number), 0, 20));
  }
  for (int number = 15; number < 20; ++number) {
    CHECK(cache.find(file(number), 0, 20));
  }
}

}  // namespace gpuprof::symbols
