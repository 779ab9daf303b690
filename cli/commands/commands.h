// Each command returns the exit status, or throws Error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/certs/certs.h"
#include "cli/commands/formats.h"
#include "cli/fleet/fleet_options.h"
#include "lib/analysis/query/rows.h"

namespace gpuprof::cli {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kPartial = 3 };

// The more samples a step has, the surer the count. --max-pause still holds.
inline constexpr double kRateForSteps = 400;

// Those of `dyno gputrace`'s flags that are not one of ours by another name.
struct DynoArguments {
  std::string hostname = "localhost";
  std::string log_file;
  std::string job_id = "0";
  std::uint32_t process_limit = 3;
  std::uint32_t roundup = 1;
  bool fail_on_no_process = false;
  std::vector<std::string> unsupported;
};

// Everything that the command line can say. Each command reads its own part.
struct Arguments {
  std::string socket;
  bool no_daemon = false;
  FleetOptions fleet;

  std::vector<int> pids;
  std::vector<std::string> job_ids;
  bool all = false;
  bool no_subprocesses = false;
  std::vector<std::string> command;

  std::optional<Nanos> duration;  // Zero is unlimited.
  Nanos delay = 0;
  std::optional<Nanos> start_at;  // Since 1970.
  bool detach = false;
  std::uint32_t iterations = 0;
  std::uint32_t repeat = 1;
  double rate_hz = 100;
  double max_pause_percent = 2;
  bool native = true;
  bool no_agent = false;
  bool inject = false;
  bool memory = false;
  bool native_events = false;

  std::vector<std::string> files;
  std::string output;
  analysis::ViewOptions view;
  bool metric_given = false;
  report::ExportOptions exporting;
  std::optional<analysis::Grouping> grouping;
  std::optional<std::size_t> limit;
  bool json = false;
  bool no_open = false;
  Nanos interval = kSecond;

  std::string action;  // Of `captures`.
  std::vector<std::string> capture_ids;
  CertsArguments certs;
  DynoArguments dyno;
};

int capture_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int dump_command(const Arguments& arguments);
int snapshot_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int export_command(const Arguments& arguments);
int view_command(const Arguments& arguments);
int diff_command(const Arguments& arguments);
int top_command(const Arguments& arguments);
int captures_command(const Arguments& arguments);
int gputrace_command(const Arguments& given);
int ps_command(const Arguments& arguments);
int doctor_command(const Arguments& arguments);
int agent_path_command(const Arguments& arguments);

}  // namespace gpuprof::cli
