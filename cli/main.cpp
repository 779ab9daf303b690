#include <array>

#include "cli/client/inherited_signals.h"
#include "cli/commands/commands.h"
#include "daemon/incidents/worker/incident_worker.h"
#include "lib/report/output.h"
#include "lib/report/words/words.h"

int main(int argc, char** argv) {
  using namespace gpuprof;
  incidents::enter_worker_if_asked(argc, argv);
  cli::override_inherited_signals();
  try {
    // In the order of --help.
    const std::array commands = {
        cli::capture_command(),   cli::run_command(),
        cli::dump_command(),      cli::top_command(),
        cli::snapshot_command(),  cli::captures_command(),
        cli::watch_command(),     cli::incidents_command(),
        cli::report_command(),    cli::view_command(),
        cli::diff_command(),      cli::export_command(),
        cli::ps_command(),        cli::gputrace_command(),
        cli::doctor_command(),    cli::certs_command(),
        cli::agent_path_command()};
    return cli::run_command_line(commands, argc, argv);
  } catch (const report::ClosedPipe&) {
    return cli::kDone;
  } catch (const Error& error) {
    report::print_error(error);
    return error.code() == ErrorCode::kUsage ? cli::kWrongUsage : cli::kFailed;
  } catch (const std::exception& exception) {
    report::print_error({ErrorCode::kFailed, exception.what()});
    return cli::kFailed;
  }
}
