#include "cli/commands/live/run.h"

#include "cli/client/child.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/control/agent_endpoint.h"
#include "lib/control/agent_file.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct RunFlags {
  RecordingFlags recording;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    recording.declare(set, "to the command's end");
    connection.declare_local(set);
  }
};

int run_main(const RunFlags& flags) {
  return run_and_record(flags.recording, flags.connection);
}

}  // namespace

Child::Variables agent_variables(const RecordingFlags& flags) {
  if (flags.sampling.no_agent) return {};
  std::string path;
  try {
    path = control::agent_path();
  } catch (const Error& error) {
    report::print_warnings(
        {{error.cause() + ", so there will be no GPU events", error.fix()}});
    return {};
  }

  Child::Variables variables;
  if (path.find_first_of(": $") != std::string::npos) {
    // LD_PRELOAD has no way to quote these.
    if (std::getenv("CUDA_INJECTION64_PATH") == nullptr) {
      variables["CUDA_INJECTION64_PATH"] = path;
    }
  } else if (const char* others = std::getenv("LD_PRELOAD");
             others == nullptr || *others == 0) {
    variables["LD_PRELOAD"] = path;
  } else if (std::string_view(others).find(control::kAgentFileName) ==
             std::string_view::npos) {
    // Last, because a sanitizer's runtime insists on being first.
    variables["LD_PRELOAD"] = fmt::format("{}:{}", others, path);
  }
  if (flags.schedule.delay == 0 && !flags.schedule.start_at) {
    const Nanos duration = flags.schedule.duration.value_or(0);
    variables[control::kCaptureUntilVariable] = std::to_string(
        duration == 0 ? std::numeric_limits<Nanos>::max() : now() + duration);
    if (flags.memory) {
      variables.emplace(control::kCaptureMemoryVariable, "1");
    }
  }
  return variables;
}

int run_and_record(const RecordingFlags& flags,
                   const ConnectionFlags& connection) {
  if (flags.command.empty()) {
    throw Error(ErrorCode::kUsage, "no command was given",
                "for example: gpuprof run -- python train.py");
  }
  if (flags.schedule.repeat > 1 && flags.schedule.iterations == 0 &&
      flags.schedule.duration.value_or(0) == 0) {
    throw Error(ErrorCode::kUsage,
                "the first capture of --repeat would never end",
                "pass --duration or --iterations");
  }
  const std::string_view prefix = base_name(flags.command.front());
  std::optional<Recording> recording(std::in_place, flags, prefix);
  Child child(flags.command, agent_variables(flags));
  v1::Targets targets;
  targets.add_pids(child.pid());
  targets.set_starting(true);
  targets.set_no_subprocesses(flags.sampling.stacks.no_subprocesses);

  const auto forward_signal = [&child](int signal, bool from_terminal) {
    child.forward(signal, from_terminal);
    return true;
  };
  const Recording::Hooks hooks = {
      .on_start =
          [&child] {
            if (!child.was_released()) child.release();
          },
      .on_quit = forward_signal,
      .should_stop = [&child] { return child.has_exited(); }};
  std::optional<Error> failure;
  int own_status = kDone;
  int status = kFailed;
  {
    SignalWatcher signals;
    try {
      for (std::uint32_t number = 1;; ++number) {
        recording->record(connection, targets,
                          flags.schedule.duration.value_or(0), signals, hooks);
        if (number == flags.schedule.repeat || child.has_exited() ||
            recording->was_interrupted()) {
          break;
        }
        signals.set({.on_quit = forward_signal});
        if (const int result = recording->conclude()) own_status = result;
        recording.emplace(flags, prefix, number + 1);
      }
    } catch (const Error& error) {
      if (!child.was_released()) throw;
      failure = error;
      report::print_error(error);
    }
    // Whatever became of the capture, the command runs to its end.
    signals.set({.on_quit = forward_signal});
    status = child.wait();
  }

  try {
    if (const int result = failure ? kFailed : recording->conclude()) {
      own_status = result;
    }
  } catch (const Error& error) {
    own_status = kFailed;
    report::print_error(error);
  }
  return status != 0 ? status : own_status;
}

Command run_command() {
  return {{.name = "run",
           .summary = "Start the command that follows -- and sample it",
           .examples = {"gpuprof run -o train.gpuprof -- python train.py"}},
          run_main};
}

}  // namespace gpuprof::cli
