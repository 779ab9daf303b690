#include <fmt/core.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/signalfd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "daemon/server/listener.h"
#include "lib/base/error.h"
#include "lib/control/socket.h"

namespace {

using namespace gpuprof;

// Before any thread starts, so that all of them inherit the mask.
os::Fd take_over_quit_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // Suspended in the middle of a stop, the daemon would freeze a target.
  for (const int ignored : {SIGPIPE, SIGXFSZ, SIGHUP, SIGTSTP, SIGTTOU}) {
    ::signal(ignored, SIG_IGN);
  }
  ::signal(SIGCHLD, SIG_DFL);
  return os::Fd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

void prepare_state_directory(const std::string& path) {
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) {
    std::filesystem::permissions(path, std::filesystem::perms::owner_all,
                                 error);
  }
  if (error || ::access(path.c_str(), W_OK | X_OK) != 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot write in the state directory {}", path),
                "run gpuprofd as root, or pass --state-dir with a directory "
                "that you can write");
  }
}

int run(int argc, char** argv) {
  std::string socket(control::kDefaultSocket);
  std::string state_directory = "/var/lib/gpuprofd";
  CLI::App app(
      "Samples Python processes for gpuprof. Each user may profile their own, "
      "and root all.",
      "gpuprofd");
  app.add_option("--socket", socket, "The Unix socket to serve on")
      ->type_name("PATH")
      ->capture_default_str();
  app.add_option("--state-dir", state_directory,
                 "Where captures wait for their clients")
      ->type_name("DIR")
      ->capture_default_str();
  app.set_version_flag("--version", "gpuprofd " GPUPROF_VERSION);
  app.footer("Example:\n  sudo gpuprofd");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const os::Fd quit = take_over_quit_signals();
  os::raise_descriptor_limit();
  os::Process::self();  // Throws if /proc is not ours.
  spdlog::set_default_logger(spdlog::stderr_logger_mt("gpuprofd"));
  prepare_state_directory(state_directory);

  service::Service service(state_directory);
  service::Listener listener(socket);
  spdlog::info("listening on {}", socket);
  listener.serve(service, quit.get());
  spdlog::info("stopped");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const Error& error) {
    std::fprintf(stderr, "gpuprofd: %s\n  fix: %s\n", error.what(),
                 error.fix().c_str());
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "gpuprofd: %s\n", exception.what());
  }
  return 1;
}
