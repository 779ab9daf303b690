#include <mutex>

#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/output.h"
#include "lib/base/text.h"
#include "lib/report/json/json.h"
#include "lib/report/text/table.h"
#include "lib/report/words/words.h"

namespace gpuprof::cli {
namespace {

struct PsFlags {
  bool json = false;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    declare_json(set, json);
    connection.declare_fleet(set);
  }
};

report::Cells cells_of(const profile::Process& process) {
  const auto or_dash = [](const std::string& text) {
    return text.empty() ? "-" : printable(text);
  };
  return {std::to_string(process.pid),
          process.namespace_pid == process.pid
              ? "-"
              : std::to_string(process.namespace_pid),
          std::to_string(process.uid),
          or_dash(process.python_version),
          process.rank ? std::to_string(*process.rank) : "-",
          or_dash(process.job),
          or_dash(process.role),
          process.cuda ? "cuda" : "-",
          or_dash(process.agent),
          report::command_line(process)};
}

void print_processes(const std::vector<profile::Process>& processes,
                     report::Output& output) {
  std::vector<report::Cells> table = {{"PID", "NSPID", "UID", "PYTHON", "RANK",
                                       "JOB", "ROLE", "GPU", "AGENT",
                                       "COMMAND"}};
  for (const profile::Process& process : processes) {
    table.push_back(cells_of(process));
  }
  if (std::ranges::any_of(processes, &profile::Process::is_remote)) {
    for (std::size_t i = 0; i < table.size(); ++i) {
      table[i].insert(table[i].begin(),
                      i == 0 ? "HOST" : processes[i - 1].host);
    }
  }
  report::print_columns(table, output);
}

int ps_main(const PsFlags& flags) {
  Daemons daemons = flags.connection.connect();
  std::mutex mutex;
  std::map<const Daemons::Daemon*, v1::ListProcessesResponse> responses;
  daemons.for_each([&](Daemons::Daemon& daemon) {
    v1::ListProcessesResponse response = daemon.client->list_processes();
    const std::lock_guard lock(mutex);
    responses[&daemon] = std::move(response);
  });
  const int status = report_failures(daemons);

  std::vector<profile::Process> processes;
  for (const Daemons::Daemon& daemon : daemons.all()) {
    for (const v1::Notice& notice : responses[&daemon].notices()) {
      report::print_warnings(
          {{(daemons.is_fleet() ? daemon.label + ": " : "") + notice.text(),
            notice.fix()}});
    }
    for (const v1::Process& record : responses[&daemon].processes()) {
      profile::Process& process =
          processes.emplace_back(profile::to_process(record));
      process.host = daemon.label;
      process.is_remote = daemons.is_fleet();
    }
  }
  report::Output output;
  (flags.json ? report::print_processes_json : print_processes)(processes,
                                                                output);
  output.flush();
  return status;
}

}  // namespace

Command ps_command() {
  return {{.name = "ps",
           .summary = "List Python processes",
           .examples = {"gpuprof ps"}},
          ps_main};
}

}  // namespace gpuprof::cli
