#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"

namespace gpuprof::cli {

int doctor_command(const Arguments& arguments) {
  using Check = v1::DiagnoseResponse::Check;
  Client client({arguments.socket, arguments.no_daemon});
  const v1::DiagnoseResponse response =
      client.diagnose(arguments.pids.empty() ? 0 : arguments.pids.front());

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

}  // namespace gpuprof::cli
