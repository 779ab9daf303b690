#include "daemon/service/service.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <random>

#include "daemon/sampler/session.h"
#include "daemon/service/diagnosis.h"
#include "daemon/service/requests.h"
#include "daemon/service/spool.h"

namespace gpuprof::service {
namespace {

constexpr Nanos kCancellationPoll = 100 * kMillisecond;

}  // namespace

// Keeps a capture in the table of running ones.
class Service::Registration {
 public:
  Registration(Service& service, uid_t owner) : service_(service) {
    std::random_device random;
    id_ = fmt::format("{:08x}{:08x}", random(), random());
    const std::lock_guard lock(service_.mutex_);
    if (service_.shutting_down_) {
      throw Error(ErrorCode::kUnavailable, "gpuprofd is shutting down",
                  "pass --no-daemon");
    }
    if (std::ranges::count_if(service_.running_, [owner](const auto& entry) {
          return entry.second.owner == owner;
        }) >= service_.settings_.max_captures_per_user) {
      throw Error(ErrorCode::kBusy,
                  fmt::format("uid {} already has {} captures running", owner,
                              service_.settings_.max_captures_per_user),
                  "wait for one to end, or name several pids in one capture");
    }
    service_.running_.emplace(id_, Running{owner});
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() {
    const std::lock_guard lock(service_.mutex_);
    service_.running_.erase(id_);
  }

  const std::string& id() const { return id_; }

  void set_session(sampler::Session& session) {
    const std::lock_guard lock(service_.mutex_);
    service_.running_.at(id_).session = &session;
    if (service_.shutting_down_) session.stop();
  }

 private:
  Service& service_;
  std::string id_;
};

void Service::capture(const Caller& caller, const v1::CaptureRequest& request,
                      const EventStream& stream) {
  stream_session(caller, options_for(caller, request), stream);
}

void Service::dump(const Caller& caller, const v1::DumpRequest& request,
                   const EventStream& stream) {
  stream_session(caller, options_for(caller, request), stream);
}

void Service::stream_session(const Caller& caller, sampler::Options options,
                             const EventStream& stream) {
  // In this order, each outlives whatever refers to it.
  Spool spool(state_directory_);
  std::optional<sampler::Session> session;
  Registration registration(*this, caller.uid);

  spdlog::info("capture {}: uid {} (pid {}) asks for {}{}", registration.id(),
               caller.uid, caller.pid,
               options.all
                   ? "all processes"
                   : fmt::format("pid {}", fmt::join(options.pids, ",")),
               options.inject ? ", with injection" : "");
  options.symbolizer = settings().symbolizer;
  session.emplace(
      std::move(options),
      [&spool](std::string_view bytes) { spool.append(bytes); },
      [&spool](std::optional<Error> failure) {
        spool.close(std::move(failure));
      });
  registration.set_session(*session);

  v1::CaptureEvent event;
  event.set_capture_id(registration.id());
  if (!stream.send(event)) return;
  while (auto bytes = spool.take(kCancellationPoll)) {
    event.set_data(std::move(*bytes));
    if (event.data().empty() ? stream.is_cancelled() : !stream.send(event)) {
      return;
    }
  }
}

void Service::stop_capture(const Caller& caller, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = running_.find(id);
  if (found == running_.end() || found->second.session == nullptr ||
      (caller.uid != 0 && caller.uid != found->second.owner)) {
    throw Error(ErrorCode::kNotFound,
                "you have no running capture with that id");
  }
  found->second.session->stop();
}

v1::ListProcessesResponse Service::list_processes(const Caller& caller) {
  sampler::Options options = options_for(caller);
  options.all = true;
  options.native = false;
  const sampler::Batch batch = sampler::sample_once(options);

  std::map<pid_t, v1::Process> latest;
  for (const v1::Process& process : batch.processes) {
    latest[process.pid()] = process;
  }
  v1::ListProcessesResponse response;
  for (const auto& [pid, process] : latest) *response.add_processes() = process;
  for (const v1::Notice& notice : batch.notices) {
    *response.add_notices() = notice;
  }
  return response;
}

v1::DiagnoseResponse Service::diagnose(const Caller& caller, pid_t pid) {
  sampler::Options options = options_for(caller);
  options.native = false;
  if (pid != 0) options.pids = {pid};
  return service::diagnose(options);
}

void Service::configure(Settings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::move(settings);
}

Settings Service::settings() {
  const std::lock_guard lock(mutex_);
  return settings_;
}

void Service::shut_down() {
  const std::lock_guard lock(mutex_);
  shutting_down_ = true;
  for (const auto& [id, running] : running_) {
    if (running.session != nullptr) running.session->stop();
  }
}

}  // namespace gpuprof::service
