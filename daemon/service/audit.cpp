#include "daemon/service/audit.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <mutex>
#include <set>

#include "daemon/sampling/options.h"
#include "daemon/store/store_directory.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::service {
namespace {

// The journal splits a longer line, and a client would choose how the second
// half begins.
std::string one_line(std::string_view text) {
  constexpr std::size_t kLongest = 2000;
  return printable(text.substr(0, kLongest)) +
         (text.size() > kLongest ? "..." : "");
}

std::string describe(const v1::Targets& targets) {
  std::string text =
      targets.pids().empty()
          ? "all processes"
          : fmt::format("pid {}", fmt::join(targets.pids(), ","));
  if (!targets.job_ids().empty()) {
    text += fmt::format(" of job {}", fmt::join(targets.job_ids(), ","));
  }
  return text;
}

// A denied process is checked again and again, but logged once.
class Denials {
 public:
  bool is_first(pid_t pid) {
    const std::lock_guard lock(mutex_);
    return pids_.size() < kMost && pids_.insert(pid).second;
  }

 private:
  static constexpr std::size_t kMost = 64;  // Or a request could flood the log.
  std::mutex mutex_;
  std::set<pid_t> pids_;
};

}  // namespace

void log_sampling(const Caller& caller, std::string_view kind,
                  const std::string& id, const v1::Targets& targets,
                  sampling::Options& options) {
  const std::string subject = fmt::format("{} {}", kind, id);
  const std::string who = describe(caller);
  // What the client chose comes last, where it can neither hide nor fake the
  // rest.
  spdlog::info("{}: {} asks{} for {}", subject, one_line(who),
               options.inject   ? ", with injection,"
               : options.locals ? ", with variables,"
                                : "",
               one_line(describe(targets)));

  // Picking the caller's own out of all processes refuses nothing.
  if (targets.pids().empty()) return;
  options.targets.check_access =
      [subject, who, denials = std::make_shared<Denials>(),
       check = options.targets.check_access](const os::Process& process,
                                             const os::Status& status) {
        try {
          check(process, status);
        } catch (const Error& error) {
          if (denials->is_first(process.pid())) {
            log_failure(subject, who, error.cause());
          }
          throw;
        }
      };
}

void log_request(const Caller& caller, std::string_view action,
                 const std::string& id) {
  spdlog::info("capture {}: {} asks to {} it",
               store::is_capture_id(id) ? id : "with a malformed id",
               one_line(describe(caller)), action);
}

void log_failure(std::string_view call, std::string_view who,
                 std::string_view cause) {
  spdlog::info("{} failed for {}: {}", call, one_line(who), one_line(cause));
}

}  // namespace gpuprof::service
