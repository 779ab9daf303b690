// What people type: host lists, host files, values of flags, and gpuprofd.toml.
#include <fmt/core.h>

#include <set>

#include "cli/commands/flags/values.h"
#include "cli/fleet/hosts/hosts.h"
#include "daemon/server/config/config.h"
#include "lib/base/text.h"
#include "tests/fuzz/target.h"

namespace gpuprof::fuzz {
namespace {

using namespace std::string_literals;

void check_hosts(const std::vector<cli::Host>& hosts) {
  FUZZ_REQUIRE(!hosts.empty());
  // The first and the last stand for all, since a range can make thousands.
  FUZZ_REQUIRE(hosts.size() == 1 || hosts.front() != hosts.back());
  for (const cli::Host& host : {hosts.front(), hosts.back()}) {
    FUZZ_REQUIRE(!host.name.empty() && !host.name.starts_with('-'));
    FUZZ_REQUIRE(host.name == printable(host.name));
    FUZZ_REQUIRE(host.port >= 0 && host.port <= 65535);
  }
}

const Registration kHostList({
    .name = "host_list",
    .run =
        [](std::string_view input) {
          return verdict_of([&] { check_hosts(cli::parse_hosts(input)); });
        },
    .seeds =
        [] {
          return Seeds{"n[08-10,3],login", "r[1-2]n[1-2].ib b",
                       "a:[2000-2001],::1,[fe80::2%eth0]:9"};
        },
    .quick_runs = 3000,
    .max_length = 64,
});

const Registration kHostFile({
    .name = "host_file",
    .run =
        [](std::string_view input) {
          const InputFile file(input);
          return verdict_of(
              [&] { check_hosts(cli::read_hostfile(file.path())); });
        },
    .seeds =
        [] {
          return Seeds{"# two\n\n a slots=8 # first\nb slots = 4\n",
                       "\xEF\xBB\xBF\"a:8\",\r\n'me@b' 8;\rn[1-2]:2000",
                       "\xFF\xFEn\0\r\0\n\0b\0"s};
        },
    .quick_runs = 3000,
    .max_length = 128,
});

Verdict parse_as_each_value(std::string_view text) {
  const std::set verdicts = {
      verdict_of([&] { FUZZ_REQUIRE(cli::parse_duration("-d", text) >= 0); }),
      verdict_of([&] { FUZZ_REQUIRE(cli::parse_time("--at", text) >= 0); }),
      verdict_of([&] { FUZZ_REQUIRE(cli::parse_count("-n", text) >= 1); }),
      verdict_of([&] {
        const double rate = cli::parse_number("-r", text, "hz", {1, 1000});
        FUZZ_REQUIRE(rate >= 1 && rate <= 1000);
      }),
      verdict_of([&] { FUZZ_REQUIRE(cli::parse_pids("-p", text)[0] > 0); }),
      verdict_of(
          [&] { FUZZ_REQUIRE(cli::parse_ranks("--rank", text)[0] >= 0); })};
  return verdicts.contains(Verdict::kAccepted) ? Verdict::kAccepted
                                               : Verdict::kRefused;
}

const Registration kFlagValue({
    .name = "flag_value",
    .run = parse_as_each_value,
    .seeds =
        [] {
          return Seeds{"1.5e1 ms",
                       "100Hz",
                       "0,4-7",
                       "2147483647",
                       "+2m",
                       "14:30",
                       "2026-01-31T14:30:00+02:00",
                       "1700000000000"};
        },
    .quick_runs = 3000,
    .max_length = 48,
});

Verdict read_configuration(std::string_view input) {
  const InputFile file(input);
  return verdict_of([&] {
    const server::Config config =
        server::ConfigSource{file.path(), {}, {}}.read();
    FUZZ_REQUIRE(config.settings.store.quota > 0);
    FUZZ_REQUIRE(config.settings.store.max_age > 0);
    FUZZ_REQUIRE(config.settings.max_captures > 0);
  });
}

const Registration kConfiguration({
    .name = "configuration",
    .run = read_configuration,
    .seeds =
        [] {
          return Seeds{
              read_source_file("packaging/gpuprofd.toml"),
              "[store]\nquota = '1.5 GiB'\nmax_age = '2h'",
              "[symbols]\ndebuginfod = ['file:///a']",
              "[tcp]\nenabled = true\naddress = '::1'\nport = 0",
              "[[client]]\nname = 'a'\nuser = 'root'",
              "[[client]]\nname = 'b'\nuser = 7654\ngroup = 1\ninject = true"};
        },
    .quick_runs = 10'000,
});

}  // namespace
}  // namespace gpuprof::fuzz
