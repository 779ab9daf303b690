#include "cli/commands/flags/sampling.h"

#include "cli/commands/flags/targets.h"
#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {

void StackFlags::declare(FlagSet& set) {
  declare_no_subprocesses(set, no_subprocesses);
  set.flag("-n,--native", "Include native frames (the default)",
           [this] { native = true; });
  const auto on_no_native = [this] { native = false; };
  set.flag("--no-native", "Python frames only; never stops a thread",
           on_no_native);
  set.flag("--nonblocking", "The same as --no-native", on_no_native)
      .group(kPySpyGroup);
  set.flag("-s,--subprocesses", "Follow child processes (the default)",
           [this] { no_subprocesses = false; })
      .group(kPySpyGroup);
}

void SamplingFlags::declare(FlagSet& set) {
  set.option("-r,--rate", "HZ",
             "Samples a second (default: 100, or 400 with --iterations)",
             [this](const std::string& text) {
               rate_hz = parse_number("--rate", text, "hz", control::kRates);
             });
  set.option(
      "--max-pause", "PERCENT",
      "Lower the rate before a thread loses more of its time (default: 2)",
      [this](const std::string& text) {
        max_pause_percent =
            parse_number("--max-pause", text, "%", control::kPausePercents);
      });
  set.option("--max-cpu", "PERCENT",
             "Lower the rate before the sampler takes more of a CPU (default: "
             "50, and no limit above 100 Hz)",
             [this](const std::string& text) {
               max_cpu_percent =
                   parse_number("--max-cpu", text, "%", control::kCpuPercents);
             });
  set.option("--sampler", "SAMPLER",
             "What takes native stacks: bpf stops no thread, and ptrace needs "
             "fewer rights (default: auto)",
             [this](const std::string& text) {
               sampler = text == "bpf"      ? v1::SAMPLER_BPF
                         : text == "ptrace" ? v1::SAMPLER_PTRACE
                                            : v1::SAMPLER_UNSPECIFIED;
             })
      .one_of({"auto", "bpf", "ptrace"});
  set.flag("--no-agent", "Sample from outside only, with no GPU events",
           no_agent);
  declare_inject(set, inject).excludes("--no-agent");
  set.flag("--native-events",
           "Give GPU events native frames too, and so operators", native_events)
      .excludes("--no-agent");
  stacks.declare(set);
  set.after_parsing([this] {
    if (native_events && !stacks.native) {
      throw Error(ErrorCode::kUsage, "--native-events needs native frames",
                  "leave out --no-native");
    }
  });
}

v1::CaptureRequest SamplingFlags::to_proto(bool counts_steps) const {
  constexpr double kDefaultRate = 100;
  // The more samples a step has, the surer the count. --max-pause still holds.
  constexpr double kRateForSteps = 400;
  v1::CaptureRequest request;
  request.set_rate_hz(
      rate_hz.value_or(counts_steps ? kRateForSteps : kDefaultRate));
  request.set_no_native(!stacks.native);
  request.set_max_pause_percent(max_pause_percent);
  request.set_max_cpu_percent(max_cpu_percent);
  request.set_sampler(sampler);
  request.set_no_agent(no_agent);
  request.set_inject(inject);
  request.set_native_events(native_events);
  request.set_no_source(no_source);
  return request;
}

Flag declare_inject(FlagSet& set, bool& inject) {
  return set.flag("--inject", "Load the agent into a job that has none",
                  inject);
}

void declare_no_source(FlagSet& set, bool& no_source) {
  set.flag("--no-source", "Read and store no lines of source", no_source);
}

}  // namespace gpuprof::cli
