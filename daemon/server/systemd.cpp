#include "daemon/server/systemd.h"

#include <fmt/core.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "lib/base/error.h"

namespace gpuprof::server {
namespace {

// The variable is inherited, so it counts only if it describes our stderr.
bool logs_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream && ::fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

class Priority final : public spdlog::custom_flag_formatter {
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    line.append(std::string_view(message.level >= spdlog::level::err ? SD_ERR
                                 : message.level == spdlog::level::warn
                                     ? SD_WARNING
                                     : SD_INFO));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<Priority>();
  }
};

void notify(const std::string& state) { ::sd_notify(0, state.c_str()); }

}  // namespace

void start_logging() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("gpuprofd"));
  if (!logs_to_journal()) return;
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<Priority>('*').set_pattern("%*%v");
  spdlog::set_formatter(std::move(formatter));
}

void print_failure(std::string_view cause, std::string_view fix) {
  const char* priority = logs_to_journal() ? SD_ERR : "";
  std::string text = fmt::format("{}gpuprofd: {}\n", priority, cause);
  if (!fix.empty()) text += fmt::format("{}  fix: {}\n", priority, fix);
  std::fputs(text.c_str(), stderr);
}

std::vector<os::Fd> inherited_sockets() {
  std::vector<os::Fd> sockets;
  const int count = ::sd_listen_fds(/*unset_environment=*/1);
  for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; ++fd) {
    if (::sd_is_socket_unix(fd, SOCK_STREAM, 1, nullptr, 0) <= 0 &&
        ::sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, 0) <= 0) {
      throw Error(ErrorCode::kFailed,
                  "systemd has passed something other than a listening socket",
                  "use only ListenStream= in gpuprofd.socket, with Accept=no");
    }
    sockets.emplace_back(fd);
  }
  return sockets;
}

void notify_ready(std::string_view status) {
  notify(fmt::format("READY=1\nSTATUS={}", status));
}

void notify_reloading() {
  notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now() / kMicrosecond));
}

void notify_stopping() { notify("STOPPING=1"); }

void notify_alive() { notify("WATCHDOG=1"); }

std::optional<Nanos> watchdog_interval() {
  std::uint64_t limit_us = 0;
  if (::sd_watchdog_enabled(0, &limit_us) <= 0) return std::nullopt;
  return static_cast<Nanos>(limit_us) * kMicrosecond / 3;
}

}  // namespace gpuprof::server
