// Every flag. CLI11 is slow to compile, so only command_line.cpp includes this.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands/commands.h"
#include "cli/values.h"

namespace gpuprof::cli {

inline constexpr const char* kPySpy = "As in py-spy";
inline constexpr const char* kFleet = "Other hosts";

// Adds groups of flags to one command.
class Flags {
 public:
  using Text = const std::string&;

  Flags(CLI::App& command, Arguments& arguments)
      : command_(command), arguments_(arguments) {}

  CLI::App& command() { return command_; }

  Flags& daemon() {
    CLI::Option* socket =
        value("--socket", "PATH", "The daemon's socket",
              [&a = arguments_](Text text) { a.socket = text; });
    command_
        .add_flag("--no-daemon", arguments_.no_daemon,
                  "Sample from this process, even if a daemon runs")
        ->excludes(socket);
    return *this;
  }

  // After daemon().
  Flags& fleet() {
    const auto add_hosts = [&a = arguments_](const std::vector<Host>& hosts) {
      a.fleet.hosts.insert(a.fleet.hosts.end(), hosts.begin(), hosts.end());
      drop_repeats(a.fleet.hosts);
    };
    for (CLI::Option* option :
         {value("--hosts", "HOSTS",
                "Such as 'node[01-16]', or a name with many addresses",
                [add_hosts](Text text) { add_hosts(parse_hosts(text)); }),
          value("--hostfile", "FILE", "A host on each line, plain or MPI's",
                [add_hosts](Text text) { add_hosts(read_hostfile(text)); }),
          value("--slurm-job", "ID",
                "A job, an array's task or a step, on its nodes",
                [add_hosts, &a = arguments_](Text text) {
                  const SlurmJob job = find_slurm_job(text);
                  add_hosts(job.hosts);
                  a.job_ids.insert(a.job_ids.end(), job.job_ids.begin(),
                                   job.job_ids.end());
                  a.fleet.all_have_job = true;
                })}) {
      option->group(kFleet)->excludes("--socket")->excludes("--no-daemon");
    }
    return tcp();
  }

  Flags& tcp() {
    FleetOptions& fleet = arguments_.fleet;
    for (CLI::Option* option :
         {value("--ca", "FILE",
                "The authority's certificate (default: $GPUPROF_CA)",
                [&fleet](Text text) { fleet.authority = text; }),
          value("--cert", "FILE", "Yours (default: $GPUPROF_CERT)",
                [&fleet](Text text) { fleet.certificate = text; }),
          value("--key", "FILE", "Its key (default: $GPUPROF_KEY)",
                [&fleet](Text text) { fleet.key = text; }),
          value("--port", "PORT", "Of hosts that name none (default: 1779)",
                [&fleet](Text text) {
                  fleet.port = static_cast<int>(
                      parse_number("--port", text, "", {1, 65535}));
                }),
          value("--timeout", "TIME",
                "How long a host may take to answer (default: 5s)",
                [&fleet](Text text) {
                  fleet.timeout =
                      std::max(kMillisecond, parse_duration("--timeout", text));
                })}) {
      option->group(kFleet);
    }
    return *this;
  }

  Flags& detaching() {
    command_.add_flag("--detach", arguments_.detach,
                      "Print the capture's id, and leave it to gpuprofd");
    return *this;
  }

  Flags& stored() {
    command_.add_option("action", arguments_.action, "What to do")
        ->check(CLI::IsMember({"list", "fetch", "stop", "delete"}))
        ->required();
    command_
        .add_option("ids", arguments_.capture_ids,
                    "Captures; those that are fetched become one")
        ->type_name("ID");
    return json().exporting("Where to fetch to (default: a generated name)");
  }

  Flags& dyno() {
    Arguments& a = arguments_;
    command_
        .add_option("--log-file", a.dyno.log_file,
                    "x.json becomes x_PID.json for each process")
        ->required();
    command_.add_option(
        "--hostname", a.dyno.hostname,
        "Where gpuprofd runs (default: localhost, without TCP)");
    command_.add_option("--job-id", a.dyno.job_id,
                        "The job; 0, the default, is processes without one");
    value("--pids", "PIDS",
          "Only these and their descendants; 0, the default, is all",
          [&a](Text text) {
            a.pids = text == "0" ? std::vector<int>()
                                 : parse_ids("--pids", text, false);
          });
    value("--duration-ms", "N", "How long (default: 500)", [&a](Text text) {
      a.duration = kMillisecond * static_cast<Nanos>(parse_number(
                                      "--duration-ms", text, "", {1, 1e9}));
    });
    value("--iterations", "N", "If positive, this many steps instead",
          [&a](Text text) {
            a.iterations = static_cast<std::uint32_t>(std::max(
                0.0, parse_number("--iterations", text, "", {-1, 1e6})));
          });
    value("--profile-start-time", "MS", "When to start, since 1970",
          [&a](Text text) {
            if (text != "0") {
              a.start_at = parse_time("--profile-start-time", text);
            }
          });
    command_.add_option("--profile-start-iteration-roundup", a.dyno.roundup,
                        "Ignored, with a warning");
    value("--process-limit", "N", "At most this many processes (default: 3)",
          [&a](Text text) {
            a.dyno.process_limit = parse_count("--process-limit", text);
          });
    command_.add_flag("--profile-memory", a.memory,
                      "Also write memory_snapshot_PID.pickle");
    flag("--with-stacks", "Stacks are always there", [] {});
    for (const char* name :
         {"--record-shapes", "--with-flops", "--with-modules"}) {
      flag(name, "Ignored, with a warning",
           [&a, name] { a.dyno.unsupported.emplace_back(name); });
    }
    command_.add_flag("--fail-on-no-process", a.dyno.fail_on_no_process,
                      "Exit with 1 if nothing matches");
    inject();
    return *this;
  }

  Flags& pids(const std::string& help) {
    value("-p,--pid", "PID", help, [&a = arguments_](Text text) {
      for (const int pid : parse_ids("--pid", text, false)) {
        a.pids.push_back(pid);
      }
    });
    return *this;
  }

  Flags& targets() {
    pids("The processes, separated by commas");
    value("--job-id", "ID",
          "The processes of this job, of Slurm, PBS, LSF or torchrun",
          [&a = arguments_](Text text) {
            if (text.empty()) {
              throw Error(ErrorCode::kUsage, "--job-id is empty",
                          "`gpuprof ps` shows each process's job");
            }
            a.job_ids.push_back(text);
          });
    command_.add_flag("--all", arguments_.all,
                      "Every Python process that you may profile");
    return *this;
  }

  Flags& stacks() {
    command_.add_flag("--no-subprocesses", arguments_.no_subprocesses,
                      "Leave out child processes");
    flag("-n,--native", "Include native frames (the default)",
         [&a = arguments_] { a.native = true; });
    flag("--no-native", "Python frames only; never stops a thread",
         [&a = arguments_] { a.native = false; });
    flag("--nonblocking", "The same as --no-native", [&a = arguments_] {
      a.native = false;
    })->group(kPySpy);
    flag("-s,--subprocesses", "Follow child processes (the default)",
         [&a = arguments_] { a.no_subprocesses = false; })
        ->group(kPySpy);
    return *this;
  }

  Flags& duration(const std::string& default_duration) {
    value("-d,--duration", "TIME",
          "Such as 5, 200ms, 2m or 'unlimited' (default: " + default_duration +
              ")",
          [&a = arguments_](Text text) {
            a.duration =
                text == "unlimited" ? 0 : parse_duration("--duration", text);
            if (a.duration == 0 && text != "unlimited") {
              throw Error(ErrorCode::kUsage, "--duration cannot be zero",
                          "for one sample, use `gpuprof dump`");
            }
          });
    return *this;
  }

  Flags& schedule() {
    value("--delay", "TIME", "Wait before sampling, and between repeats",
          [&a = arguments_](Text text) {
            a.delay = parse_duration("--delay", text);
          });
    value("--start-at", "TIME", "Such as 14:30, 2026-01-31T14:30:00Z or +30s",
          [&a = arguments_](Text text) {
            a.start_at = parse_time("--start-at", text);
            if (*a.start_at < now(CLOCK_REALTIME) - kSecond) {
              throw Error(
                  ErrorCode::kUsage,
                  fmt::format("--start-at {} has passed", text),
                  "give a later time, with its date if that is not today");
            }
          });
    value(
        "--iterations", "N",
        "Capture this many training steps; --duration is then the longest wait",
        [&a = arguments_](Text text) {
          a.iterations = parse_count("--iterations", text);
        });
    value("--repeat", "N", "Take this many captures, each into a numbered file",
          [&a = arguments_](Text text) {
            a.repeat = parse_count("--repeat", text);
          });
    return steps();
  }

  Flags& steps() {
    value("--step-function", "NAME",
          "Each call of this Python function is a step (default: the "
          "optimizer's step ends one)",
          [&a = arguments_](Text text) { a.view.step_function = text; });
    return *this;
  }

  Flags& sampling() {
    value("-r,--rate", "HZ",
          "Samples a second (default: 100, or 400 with --iterations)",
          [&a = arguments_](Text text) {
            a.rate_hz = parse_number("--rate", text, "hz", control::kRates);
          });
    value("--max-pause", "PERCENT",
          "Lower the rate before a thread loses more of its time (default: 2)",
          [&a = arguments_](Text text) {
            a.max_pause_percent =
                parse_number("--max-pause", text, "%", control::kPausePercents);
          });
    CLI::Option* no_agent =
        command_.add_flag("--no-agent", arguments_.no_agent,
                          "Sample from outside only, with no GPU events");
    inject()->excludes(no_agent);
    command_
        .add_flag("--native-events", arguments_.native_events,
                  "Give GPU events native frames too, and so operators")
        ->excludes(no_agent);
    return stacks();
  }

  Flags& recording(const std::string& default_duration) {
    duration(default_duration).schedule().sampling();
    command_
        .add_flag("--memory", arguments_.memory,
                  "Record every allocation and free too")
        ->excludes("--no-agent");
    // As a positional, CLI11 would take an argument such as "[a,b]" apart.
    command_.prefix_command();
    return metric().exporting(
        "The capture (default: a generated name), or the export if it has a "
        "format");
  }

  Flags& snapshot() {
    inject();
    command_.add_flag("--no-subprocesses", arguments_.no_subprocesses,
                      "Leave out child processes");
    value("-o,--output", "FILE",
          "A capture (default: a generated name), or a .pickle or .json for "
          "PyTorch's MemoryViz",
          [&a = arguments_](Text text) {
            a.output = text;
            if (text.ends_with(".json") || text.ends_with(".json.gz")) {
              a.exporting.format = "memory-snapshot";
            }
          });
    return *this;
  }

  Flags& metric() {
    value("--pool", "POOL",
          "Whose bytes count: cuda, driver or cpu (default: the first that "
          "there is)",
          [&a = arguments_](Text text) { a.view.pool = parse_pool(text); });
    value("--metric", "METRIC",
          "wall (the default), cpu, gil, samples, gpu, api, nvtx, alloc, live "
          "or peak",
          [&a = arguments_](Text text) {
            a.view.metric = parse_metric(text);
            a.metric_given = true;
          });
    flag("-g,--gil", "The same as --metric gil", [&a = arguments_] {
      a.view.metric = analysis::Metric::kGil;
      a.metric_given = true;
    })->group(kPySpy);
    flag("-i,--idle", "Include waiting threads (the default)", [] {
    })->group(kPySpy);
    return *this;
  }

  Flags& filters() {
    value("--thread", "THREAD",
          "Only this thread: an id, a name, a pattern, or 'main'; may be "
          "repeated",
          [&a = arguments_](Text text) { a.view.threads.push_back(text); });
    value("--rank", "RANKS", "Only these ranks, such as 0,4-7",
          [&a = arguments_](Text text) {
            for (const int rank : parse_ids("--rank", text, true)) {
              a.view.ranks.push_back(rank);
            }
          });
    command_.add_flag("--all-frames", arguments_.view.all_frames,
                      "Show CPython's and the dispatcher's own frames too");
    return *this;
  }

  Flags& reading(
      Text help = "Captures or PyTorch traces; several are added up") {
    command_.add_option("files", arguments_.files, help)
        ->type_name("FILE")
        ->required();
    value("--from", "TIME", "Only from this time into the capture",
          [&a = arguments_](Text text) {
            a.view.range.from = parse_duration("--from", text);
          });
    value("--to", "TIME", "Only up to this time", [&a = arguments_](Text text) {
      a.view.range.to = parse_duration("--to", text);
    });
    value("--process", "PID", "Only these processes, separated by commas",
          [&a = arguments_](Text text) {
            for (const int pid : parse_ids("--process", text, false)) {
              a.view.pids.push_back(pid);
            }
          });
    flag("--no-native", "Hide native frames and operators",
         [&a = arguments_] { a.view.native = false; });
    return metric().filters();
  }

  Flags& output(Text help) {
    value("-o,--output", "FILE", help,
          [&a = arguments_](Text text) { a.output = text; });
    return *this;
  }

  Flags& certificates() {
    using Action = CertsArguments::Action;
    CertsArguments& certs = arguments_.certs;
    value("action", "init|server|client",
          "Make the authority, or have it issue certificates",
          [&certs](Text text) {
            if (text != "init" && text != "server" && text != "client") {
              throw Error(ErrorCode::kUsage,
                          fmt::format("certs cannot '{}'", text),
                          "choose from init, server and client");
            }
            certs.action = text == "init"     ? Action::kInit
                           : text == "server" ? Action::kServer
                                              : Action::kClient;
          })
        ->required()
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    value("names", "NAME", "Hosts, as for --hosts, or clients",
          [&certs](Text text) { certs.names.push_back(text); })
        ->expected(0, -1)
        ->allow_extra_args();
    value("--dir", "FOLDER", "Where they are kept (default: gpuprof-certs)",
          [&certs](Text text) { certs.folder = text; });
    value("--also", "NAME",
          "Another name or address of each server; may be repeated",
          [&certs](Text text) { certs.also.push_back(text); });
    value("--days", "N", "How long they are valid",
          [&certs](Text text) { certs.days = parse_count("--days", text); });
    return *this;
  }

  Flags& viewing() {
    command_.add_flag("--no-open", arguments_.no_open, "Only write the page");
    return output("The page (default: the first file's name, with .html)");
  }

  Flags& refreshing() {
    value("--interval", "TIME", "Between updates (default: 1s)",
          [&a = arguments_](Text text) {
            a.interval = parse_duration("--interval", text);
          });
    return *this;
  }

  Flags& exporting(const std::string& output_help) {
    output(output_help);
    value("-f,--format", "FORMAT",
          "html, svg, chrome, pprof, speedscope, folded or memory-snapshot; by "
          "default, as -o's extension says",
          [&a = arguments_](Text text) { a.exporting.format = text; });
    command_.add_flag("-t,--threads", arguments_.exporting.thread_frames,
                      "Begin each exported stack with its process and thread");
    flag("-F,--function,--nolineno", "Export without line numbers",
         [&a = arguments_] { a.exporting.lines = false; })
        ->group(kPySpy);
    flag("--full-filenames", "Export whole paths (the default)", [] {
    })->group(kPySpy);
    return *this;
  }

  Flags& table() {
    value("--by", "WHAT",
          "A table by function, line, op, kernel, stack, thread or rank",
          [&a = arguments_](Text text) { a.grouping = parse_grouping(text); });
    value("--limit", "N",
          "At most this many rows, or 0 for all (default: 30, or all with "
          "--json)",
          [&a = arguments_](Text text) {
            a.limit = static_cast<std::size_t>(
                parse_number("--limit", text, "", {0, 1e9}));
          });
    return json();
  }

  Flags& json() {
    command_.add_flag("-j,--json", arguments_.json, "Print JSON");
    return *this;
  }

 private:
  CLI::Option* inject() {
    return command_.add_flag("--inject", arguments_.inject,
                             "Load the agent into a job that has none");
  }

  // `take` sees every occurrence, so the last one wins unless it adds them up.
  CLI::Option* value(Text names, Text type, Text help,
                     const std::function<void(Text)>& take) {
    const auto take_all = [take](const CLI::results_t& texts) {
      for (Text text : texts) take(text);
      return true;
    };
    return command_.add_option(names, CLI::callback_t(take_all), help)
        ->type_name(type)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  CLI::Option* flag(Text names, Text help, const std::function<void()>& take) {
    return command_.add_flag_callback(names, take, help);
  }

  CLI::App& command_;
  Arguments& arguments_;
};

}  // namespace gpuprof::cli
