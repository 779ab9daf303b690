#include "lib/base/text.h"

#include <catch2/catch.hpp>

#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof {

TEST_CASE("text in any script is kept, and broken UTF-8 is replaced") {
  CHECK(valid_utf8("aé日本𝒳") == "aé日本𝒳");
  CHECK(valid_utf8("a\xFF") == "a\uFFFD");
  CHECK(valid_utf8("\xE6\x97") == "\uFFFD\uFFFD");            // Cut short.
  CHECK(valid_utf8("\xC0\xAF") == "\uFFFD\uFFFD");            // Overlong.
  CHECK(valid_utf8("\xED\xA0\x80") == "\uFFFD\uFFFD\uFFFD");  // A surrogate.
}

TEST_CASE("a version ends at its first bad part") {
  using Numbers = std::vector<int>;
  CHECK(version_numbers("2.11.0a0+cpu.1") == Numbers{2, 11, 0});
  CHECK(version_numbers("3.9.18 (main)") == Numbers{3, 9, 18});
  CHECK(version_numbers("2..1") == Numbers{2});
  CHECK(version_numbers("2.99999999999.1") == Numbers{2});
  CHECK(version_numbers("v2").empty());
  CHECK(version_numbers("").empty());
}

TEST_CASE("printable text cannot drive a terminal") {
  CHECK(printable("a\nb\x1B[2J\u009B日") == "a\\x0ab\\x1b[2J\\x9b日");
}

TEST_CASE("durations take units, and bare numbers are seconds") {
  CHECK(cli::parse_duration("-d", "5") == 5 * kSecond);
  CHECK(cli::parse_duration("-d", "1.5s") == 1500 * kMillisecond);
  CHECK(cli::parse_duration("-d", "200ms") == 200 * kMillisecond);
  CHECK(cli::parse_duration("-d", "2 min") == 120 * kSecond);
  CHECK(cli::parse_duration("-d", "1H") == 3600 * kSecond);
  const auto* bad =
      GENERATE("", "s", "-1", "nan", "inf", "1e99", "5 parsecs", "1,5");
  CHECK_THROWS_AS(cli::parse_duration("-d", bad), Error);
}

TEST_CASE("lists of ids") {
  CHECK(cli::parse_pids("-p", "3, 4\n5") == std::vector{3, 4, 5});
  CHECK(cli::parse_ranks("--rank", "0,2-4") == std::vector{0, 2, 3, 4});
  CHECK(cli::parse_ranks("--rank", "2147483647") == std::vector{2147483647});
  const auto* bad = GENERATE("", "0", "-1", "1-2", "12x", "99999999999");
  CHECK_THROWS_AS(cli::parse_pids("-p", bad), Error);
}

}  // namespace gpuprof
