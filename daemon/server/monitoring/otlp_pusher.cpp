#include "daemon/server/monitoring/otlp_pusher.h"

#include <spdlog/spdlog.h>

#include "daemon/incidents/worker/incident_worker.h"
#include "daemon/server/monitoring/otlp_request.h"
#include "daemon/service/recorder/host_recorder.h"
#include "daemon/store/rings/recall.h"
#include "lib/base/text.h"
#include "lib/os/sleep.h"

namespace gpuprof::server {
namespace {

// Until a sample is surely in its ring.
constexpr Nanos kRingLag = 4 * kSecond;
constexpr Nanos kLongestRequest = 10 * kSecond;

}  // namespace

OtlpPusher::OtlpPusher(service::Service& service, const CurrentPolicy& policy)
    : service_(service),
      policy_(policy),
      thread_(std::bind_front(&OtlpPusher::run, this)) {}

void OtlpPusher::push(const Policy& policy, const OtlpConfig& config,
                      capture::Window window, const std::stop_token& stop) {
  const std::shared_ptr<service::HostRecorder> recorder = service_.recorder();
  if (!recorder) return;
  const Nanos round_ends = now() + std::max(config.interval, kLongestRequest);
  bool is_down = false;
  for (const std::string& ring : store::rings_in(recorder->rings(), window)) {
    if (is_down || now() >= round_ends || stop.stop_requested()) {
      ++lost_;
      continue;
    }
    try {
      const std::string capture = store::cut_capture(
          recorder->rings(),
          {.rings = {ring}, .window = window, .with_source = false});
      if (capture.empty()) continue;
      const std::string body = incidents::export_otlp_in_worker(
          capture, policy.config().settings.symbolizer.user);
      post_profiles(config, policy.otlp_tls(), body, now() + kLongestRequest,
                    stop);
      ++sent_;
      if (std::exchange(is_failing_, false)) {
        spdlog::info("otlp: {} takes profiles again", config.url);
      }
    } catch (const Error& error) {
      ++lost_;
      is_down = error.code() == ErrorCode::kUnavailable;
      if (!std::exchange(is_failing_, true) && !stop.stop_requested()) {
        spdlog::warn("otlp: profiles for {} are lost: {}", config.url,
                     printable(error.cause()));
      }
    }
  }
}

void OtlpPusher::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "otlp");
  for (Nanos from = now(); !stop.stop_requested();) {
    sleep_for(kSecond, stop);
    const auto policy = policy_.get();
    const std::optional<OtlpConfig>& config = policy->config().otlp;
    const Nanos to = now() - kRingLag;
    if (!config) from = to;
    if (!config || to - from < config->interval) continue;
    try {
      push(*policy, *config, {std::exchange(from, to), to}, stop);
    } catch (const std::exception& failure) {
      spdlog::warn("otlp: {}", printable(failure.what()));
    }
  }
}

}  // namespace gpuprof::server
