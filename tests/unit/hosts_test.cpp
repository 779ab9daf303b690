#include "cli/fleet/hosts/hosts.h"

#include <sys/mman.h>

#include <catch2/catch.hpp>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

using Hosts = std::vector<Host>;
using namespace std::string_view_literals;

Hosts hostfile_of(std::string_view text) {
  const os::Fd file(::memfd_create("hosts", MFD_CLOEXEC));
  REQUIRE(os::write_all(file.get(), text));
  return read_hostfile(os::path_of(file.get()));
}

TEST_CASE("Slurm's ranges are expanded") {
  CHECK(parse_hosts("n[08-10,3],login") ==
        Hosts{{"n08"}, {"n09"}, {"n10"}, {"n3"}, {"login"}});
  CHECK(parse_hosts("r[1-2]n[1-2].ib") ==
        Hosts{{"r1n1.ib"}, {"r1n2.ib"}, {"r2n1.ib"}, {"r2n2.ib"}});
  CHECK(parse_hosts("a b\na,") == Hosts{{"a"}, {"b"}});
  CHECK(parse_hosts("a:[2000-2001],::1,[fe80::2]:9") ==
        Hosts{{"a", 2000}, {"a", 2001}, {"::1"}, {"fe80::2", 9}});
}

TEST_CASE("what is no list of hosts is refused") {
  for (const char* text :
       {"", ",", "n[1-", "n[]", "n[3-1]", "n[a-b]", "n]", "-n", "n:0",
        "n:70000", "n:", "a/b", "n[0-4000000000]", "n[1-999][1-999]",
        "fe80::2%\x1B"}) {
    INFO(text);
    CHECK_THROWS_AS(parse_hosts(text), Error);
  }
}

TEST_CASE("host files are read as people write them") {
  const Hosts both = {{"a"}, {"b"}};
  for (const std::string_view text :
       {"a\nb"sv, "# two\n\n a slots=8 max_slots=8 # first\nb slots = 4\n"sv,
        "a:8\nb:8\n"sv, "a\na\nb\nb\n"sv, "\xEF\xBB\xBF\"a\",\r\n'b';\r\n"sv,
        "a 8\rme@b 8\r"sv,
        "\xFF\xFE"
        "a\0\r\0\n\0b\0"sv}) {
    INFO(text);
    CHECK(hostfile_of(text) == both);
  }
  CHECK(hostfile_of("n[1-2]:2000") == Hosts{{"n1", 2000}, {"n2", 2000}});
  CHECK_THROWS_WITH(hostfile_of("a\n\nb/c\n"), Catch::Contains(":3: 'b/c'"));
  CHECK_THROWS_WITH(hostfile_of("# none\n"), Catch::Contains("names no host"));
}

}  // namespace
}  // namespace gpuprof::cli
