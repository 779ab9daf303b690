// Which flags each command has, and which go together.
#include "cli/command_line.h"

#include "cli/flags.h"

namespace gpuprof::cli {

int run_command_line(int argc, char** argv) {
  CLI::App app(
      "Tells which line of a running Python or PyTorch job is to blame.",
      "gpuprof");
  app.set_version_flag("--version", "gpuprof " GPUPROF_VERSION);
  app.footer("Example:\n  gpuprof capture --pid 4242");
  app.require_subcommand(0, 1);

  Arguments arguments;
  int (*chosen)(const Arguments&) = nullptr;
  const auto add = [&](const char* name, int (*command)(const Arguments&),
                       const char* help, const std::string& example) {
    CLI::App* subcommand = app.add_subcommand(name, help)
                               ->footer("Example:\n  gpuprof " + example);
    subcommand->callback([&chosen, command] { chosen = command; });
    return Flags(*subcommand, arguments);
  };
  add("capture", capture_command, "Sample running processes",
      "capture --pid 4242 -d 10s -o slow.gpuprof")
      .targets()
      .recording("5s")
      .detaching()
      .daemon()
      .fleet()
      .command()
      .alias("record");
  add("run", run_command, "Start the command that follows -- and sample it",
      "run -o train.gpuprof -- python train.py")
      .recording("to the command's end")
      .daemon();
  add("dump", dump_command, "Print every thread's stack, now",
      "dump --pid 4242")
      .targets()
      .stacks()
      .filters()
      .json()
      .daemon()
      .fleet();
  add("top", top_command, "Watch lines, operators, kernels and threads, live",
      "top --pid 4242")
      .targets()
      .duration("unlimited")
      .sampling()
      .refreshing()
      .metric()
      .filters()
      .daemon();
  add("snapshot", snapshot_command,
      "Save the state of PyTorch's CUDA allocator, now",
      "snapshot --pid 4242 --inject -o memory.pickle")
      .targets()
      .snapshot()
      .daemon()
      .fleet();
  add("captures", captures_command,
      "List, fetch, stop or delete what gpuprofd holds",
      "captures list\n  gpuprof captures fetch 3f9c2a71d04be856 -o "
      "slow.gpuprof")
      .stored()
      .daemon()
      .fleet();
  add("report", report_command, "Summarise captures",
      "report slow.gpuprof --by line --thread main")
      .reading()
      .steps()
      .table();
  add("view", view_command, "Write the HTML report, and open it in a browser",
      "view slow.gpuprof")
      .reading()
      .steps()
      .viewing();
  add("diff", diff_command, "Show what changed between two captures",
      "diff before.gpuprof after.gpuprof -o change.svg")
      .reading("The capture from before, and the one from after")
      .steps()
      .table()
      .output("Also write a flame graph of the change, as SVG");
  add("export", export_command, "Convert captures for other tools",
      "export slow.gpuprof -f folded -o slow.txt")
      .reading()
      .steps()
      .exporting("Where to write (default: the standard output)");
  add("ps", ps_command, "List Python processes", "ps").json().daemon().fleet();
  add("gputrace", gputrace_command,
      "Capture, with the flags and file names of `dyno gputrace`",
      "gputrace --job-id 1234 --log-file /tmp/trace.json --inject")
      .dyno()
      .daemon()
      .tcp();
  add("doctor", doctor_command,
      "Tell what works here, and how to fix what does not", "doctor --pid 4242")
      .pids("Check this process too")
      .daemon();
  add(
      "certs",
      [](const Arguments& a) { return run_certs(a.certs), int{kDone}; },
      "Make a certificate authority, and certificates for TCP",
      "certs init\n  gpuprof certs server 'node[01-16]'\n  gpuprof certs "
      "client alice")
      .certificates();
  add("agent-path", agent_path_command,
      "Print where the agent is, for LD_PRELOAD",
      "agent-path\n  LD_PRELOAD=$(gpuprof agent-path) python train.py");

  // dyno takes --hostname and --port before its command.
  char** const gputrace =
      std::find(argv, argv + argc, std::string_view("gputrace"));
  if (gputrace != argv + argc && argv[1][0] == '-') {
    std::rotate(argv + 1, gputrace, gputrace + 1);
  }

  const std::vector<std::string> words(argv, argv + argc);
  const bool takes_command =
      argc > 1 &&
      (words[1] == "run" || words[1] == "capture" || words[1] == "record");
  const auto dashes =
      takes_command ? std::ranges::find(words, "--") : words.end();
  try {
    app.parse(static_cast<int>(dashes - words.begin()), argv);
    arguments.command = app.remaining(true);
    if (!arguments.command.empty() &&
        arguments.command.front().starts_with('-')) {
      throw CLI::ExtrasError({arguments.command.front()});
    }
    // Once the command has begun, the dashes are its own.
    const bool ours = arguments.command.empty() && dashes != words.end();
    arguments.command.insert(arguments.command.end(),
                             ours ? dashes + 1 : dashes, words.end());
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const auto commands = app.get_subcommands();
    throw Error(
        ErrorCode::kUsage, error.what(),
        fmt::format(
            "see `gpuprof {}--help`",
            commands.empty() ? "" : commands.front()->get_name() + " "));
  }
  if (chosen == nullptr) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  if (arguments.view.range.from >= arguments.view.range.to) {
    throw Error(ErrorCode::kUsage, "--to must be later than --from",
                "both count from the start of the capture");
  }

  const CLI::Option* rate =
      app.get_subcommands().front()->get_option_no_throw("--rate");
  if (arguments.iterations > 0 && rate != nullptr && rate->empty()) {
    arguments.rate_hz = kRateForSteps;
  }
  if (arguments.native_events && !arguments.native) {
    throw Error(ErrorCode::kUsage, "--native-events needs native frames",
                "leave out --no-native");
  }
  if (arguments.grouping == analysis::Grouping::kKernel) {
    if (arguments.metric_given &&
        arguments.view.metric != analysis::Metric::kGpu) {
      throw Error(ErrorCode::kUsage, "kernels have only the metric gpu",
                  "leave out --metric");
    }
    arguments.view.metric = analysis::Metric::kGpu;
  }
  return chosen(arguments);
}

}  // namespace gpuprof::cli
