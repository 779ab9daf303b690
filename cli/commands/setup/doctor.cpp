#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "cli/commands/flags/connection.h"
#include "cli/commands/flags/targets.h"
#include "lib/base/text.h"
#include "lib/report/output.h"

namespace gpuprof::cli {
namespace {

struct DoctorFlags {
  std::vector<int> pids;
  ConnectionFlags connection;

  void declare(FlagSet& set) {
    declare_pids(set, "Check this process too", pids);
    connection.declare_local(set);
  }
};

int doctor_main(const DoctorFlags& flags) {
  using Check = v1::DiagnoseResponse::Check;
  Client client(flags.connection.local);
  const v1::DiagnoseResponse response =
      client.diagnose(flags.pids.empty() ? 0 : flags.pids.front());

  report::Output output;
  const auto print = [&](std::string_view result, std::string_view name,
                         std::string_view text) {
    output.print("{:<8} {:<16} {}\n", result, printable(name), printable(text));
  };
  print("ok", "daemon",
        client.socket().empty() ? "none is used; gpuprof samples by itself"
                                : "at " + client.socket());
  bool failed = false;
  for (const Check& check : response.checks()) {
    failed = failed || check.result() == Check::FAILED;
    print(check.result() == Check::OK       ? "ok"
          : check.result() == Check::FAILED ? "FAILED"
                                            : "limited",
          check.name(), check.text());
    if (!check.fix().empty()) print("", "", "fix: " + check.fix());
  }
  output.flush();
  return failed ? kFailed : kDone;
}

}  // namespace

Command doctor_command() {
  return {{.name = "doctor",
           .summary = "Tell what works here, and how to fix what does not",
           .examples = {"gpuprof doctor --pid 4242"}},
          doctor_main};
}

}  // namespace gpuprof::cli
