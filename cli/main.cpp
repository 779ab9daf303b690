#include "cli/client/inherited_signals.h"
#include "cli/command_line.h"
#include "cli/commands/commands.h"
#include "lib/report/words/words.h"

int main(int argc, char** argv) {
  using namespace gpuprof;
  cli::override_inherited_signals();
  try {
    return cli::run_command_line(argc, argv);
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
