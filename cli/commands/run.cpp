#include "cli/client/child.h"
#include "cli/commands/recording.h"
#include "lib/base/text.h"
#include "lib/control/agent_door.h"
#include "lib/control/agent_file.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

Child::Variables agent_variables(const Arguments& arguments) {
  if (arguments.no_agent) return {};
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
  if (arguments.delay == 0 && !arguments.start_at) {
    const Nanos duration = arguments.duration.value_or(0);
    variables[control::kCaptureUntilVariable] = std::to_string(
        duration == 0 ? std::numeric_limits<Nanos>::max() : now() + duration);
    if (arguments.memory) {
      variables.emplace(control::kCaptureMemoryVariable, "1");
    }
  }
  return variables;
}

}  // namespace

int run_command(const Arguments& arguments) {
  if (arguments.command.empty()) {
    throw Error(ErrorCode::kUsage, "no command was given",
                "for example: gpuprof run -- python train.py");
  }
  if (arguments.repeat > 1 && arguments.iterations == 0 &&
      arguments.duration.value_or(0) == 0) {
    throw Error(ErrorCode::kUsage,
                "the first capture of --repeat would never end",
                "pass --duration or --iterations");
  }
  const std::string_view subject = base_name(arguments.command.front());
  std::optional<Recording> recording(std::in_place, arguments, subject);
  Child child(arguments.command, agent_variables(arguments));
  v1::Targets targets;
  targets.add_pids(child.pid());
  targets.set_starting(true);
  targets.set_no_subprocesses(arguments.no_subprocesses);

  // A terminal signals the command by itself.
  const auto pass_on = [&child](int signal, bool from_terminal) {
    if (!from_terminal && !child.has_exited()) ::kill(child.pid(), signal);
    return true;
  };
  const Recording::Hooks hooks = {
      .on_start =
          [&child] {
            if (!child.was_released()) child.release();
          },
      .on_quit = pass_on,
      .should_stop = [&child] { return child.has_exited(); }};
  std::optional<Error> failure;
  int own_status = kDone;
  int status = kFailed;
  {
    SignalWatcher signals;
    try {
      for (std::uint32_t turn = 1;; ++turn) {
        recording->record(targets, arguments.duration.value_or(0), signals,
                          hooks);
        if (turn == arguments.repeat || child.has_exited() ||
            recording->was_interrupted()) {
          break;
        }
        signals.set({.on_quit = pass_on});
        if (const int result = recording->conclude()) own_status = result;
        recording.emplace(arguments, subject, turn + 1);
      }
    } catch (const Error& error) {
      if (!child.was_released()) throw;
      failure = error;
      report::print_error(error);
    }
    // Whatever became of the capture, the command runs to its end.
    signals.set({.on_quit = pass_on});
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

}  // namespace gpuprof::cli
