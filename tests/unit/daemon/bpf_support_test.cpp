#include "daemon/sampling/bpf/bpf_support.h"

#include <catch2/catch.hpp>

namespace gpuprof::sampling {

TEST_CASE("kernels that are too old for BPF, or can hang in it, are refused") {
  const auto [release, version,
              cause] = GENERATE(table<const char*, const char*, std::string>({
      {"4.18.0-553.el8_10.x86_64", "#1 SMP", "too old"},
      {"5.10.0-33-amd64", "#1 SMP Debian 5.10.226-1 (2024-10-03)", "too old"},
      {"5.15.0-119-generic", "#129-Ubuntu SMP", ""},
      {"5.19.0-50-generic", "#50-Ubuntu SMP", "can hang"},
      {"6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1", "can hang"},
      {"6.1.0-37-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.140-1", ""},
      {"6.1.109-118.189.amzn2023.x86_64", "#1 SMP", ""},
      {"6.2.0-39-generic", "#40-Ubuntu SMP", "can hang"},
      {"6.8.0+", "#1", ""},
      {"7.0-rc1", "#1", ""},
  }));
  CAPTURE(release);
  const auto error = why_kernel_is_unfit(release, version);
  REQUIRE(error.has_value() == !cause.empty());
  if (error) CHECK_THAT(error->cause(), Catch::Contains(cause));
}

}  // namespace gpuprof::sampling
