#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/signalfd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "daemon/incidents/worker/incident_worker.h"
#include "daemon/server/server.h"
#include "daemon/server/systemd.h"
#include "daemon/symbols/worker/entry.h"
#include "lib/base/error.h"
#include "lib/os/descriptors.h"

namespace {

using namespace gpuprof;

// Before any thread starts, so that all of them inherit the mask.
os::Fd take_over_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGHUP);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // Suspended in the middle of a stop, the daemon would freeze a target.
  for (const int ignored : {SIGPIPE, SIGXFSZ, SIGTSTP, SIGTTOU}) {
    ::signal(ignored, SIG_IGN);
  }
  ::signal(SIGCHLD, SIG_DFL);
  return os::Fd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

int check(const server::ConfigSource& source) {
  const server::Policy policy(source.read());
  for (const std::string& warning : policy.warnings()) {
    fmt::print(stderr, "gpuprofd: warning: {}\n", warning);
  }
  if (const auto file = source.find_file()) {
    fmt::print("{} is valid: {}\n", *file, policy.summary());
  } else {
    fmt::print("There is no {}, so the defaults hold: {}\n",
               server::kDefaultConfig, policy.summary());
  }
  return 0;
}

int run(int argc, char** argv) {
  const server::Config defaults;
  server::ConfigSource source;
  bool only_check = false;
  CLI::App app(
      "Samples Python processes for gpuprof. Each user may profile their own, "
      "and root all.",
      "gpuprofd");
  app.add_option("--config", source.file,
                 "The configuration, read again on SIGHUP")
      ->type_name("FILE")
      ->default_str(server::kDefaultConfig);
  app.add_option("--socket", source.socket, "The Unix socket to serve on")
      ->type_name("PATH")
      ->default_str(defaults.socket);
  app.add_option("--state-dir", source.state_directory,
                 "Where captures are stored")
      ->type_name("DIR")
      ->default_str(defaults.state_directory);
  app.add_flag("--check", only_check,
               "Check the configuration and its certificates, and exit");
  app.set_version_flag("--version", "gpuprofd " GPUPROF_VERSION);
  app.footer("Example:\n  sudo gpuprofd");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  if (only_check) return check(source);

  const os::Fd signals = take_over_signals();
  os::raise_descriptor_limit();
  os::Process::self();  // Throws if /proc is not ours.
  server::start_logging();
  server::Server(source).serve(signals.get());
  spdlog::info("stopped");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  symbols::worker::enter_if_asked(argc, argv);
  incidents::enter_worker_if_asked(argc, argv);
  try {
    return run(argc, argv);
  } catch (const Error& error) {
    server::print_failure(error.cause(), error.fix());
  } catch (const std::exception& exception) {
    server::print_failure(exception.what(), "");
  }
  return 1;
}
