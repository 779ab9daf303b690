#include "cli/commands/commands.h"
#include "cli/live/client.h"
#include "cli/print/json.h"
#include "cli/print/words.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

using Cells = std::vector<std::string>;

Cells cells_of(const analysis::Process& process) {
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
          command_line(process)};
}

void print_processes(const std::vector<analysis::Process>& processes,
                     Output& output) {
  std::vector<Cells> table = {{"PID", "NSPID", "UID", "PYTHON", "RANK", "JOB",
                               "ROLE", "GPU", "AGENT", "COMMAND"}};
  for (const analysis::Process& process : processes) {
    table.push_back(cells_of(process));
  }
  std::vector<std::size_t> widths(table.front().size() - 1);
  for (const Cells& row : table) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Cells& row : table) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      output.print("{:<{}}  ", row[i], widths[i]);
    }
    output.print("{}\n", row.back());
  }
}

}  // namespace

int ps_command(const Arguments& arguments) {
  const v1::ListProcessesResponse response =
      Client({arguments.socket, arguments.no_daemon}).list_processes();
  for (const v1::Notice& notice : response.notices()) {
    print_warnings({{notice.text(), notice.fix()}});
  }
  std::vector<analysis::Process> processes;
  for (const v1::Process& process : response.processes()) {
    processes.push_back(analysis::to_process(process));
  }

  Output output;
  (arguments.json ? print_processes_json : print_processes)(processes, output);
  output.flush();
  return kDone;
}

}  // namespace gpuprof::cli
