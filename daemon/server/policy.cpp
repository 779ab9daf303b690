#include "daemon/server/policy.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::server {

Policy::Policy(Config config) : config_(std::move(config)) {
  using Use = TlsContext::Use;
  if (config_.tcp) tls_.emplace(config_.tcp->tls, Use::kControl);
  if (config_.metrics && config_.metrics->tls) {
    metrics_tls_.emplace(*config_.metrics->tls, Use::kMetrics);
  }
  if (config_.otlp && config_.otlp->tls) {
    otlp_tls_.emplace(*config_.otlp->tls, Use::kOtlpClient);
  }
}

service::Caller Policy::admit(service::Caller local) const {
  local.may_inject = config_.local_users_inject || local.uid == 0;
  return local;
}

Rights Policy::rights_of(const Chain& chain, const Policy& admitted_by) const {
  if (!tls_) {
    throw Error(ErrorCode::kDenied, "TCP has been switched off",
                "set tcp.enabled in gpuprofd's configuration, and reload it");
  }
  const std::string name = name_of(chain.front().get());
  // Checking signatures takes long enough to skew a reading of the clock.
  const bool is_proven =
      this == &admitted_by &&
      std::ranges::all_of(chain, [](const auto& certificate) {
        return X509_cmp_current_time(X509_get0_notAfter(certificate.get())) > 0;
      });
  if (const char* fault = is_proven ? nullptr : tls_->find_fault(chain)) {
    throw Error(ErrorCode::kDenied,
                fmt::format("the certificate '{}' is no longer valid: {}",
                            printable(name), fault),
                "have it renewed with `gpuprof certs client`");
  }
  const auto listed = config_.clients.find(name);
  if (listed == config_.clients.end()) {
    throw Error(ErrorCode::kDenied,
                fmt::format("the certificate '{}' is not listed as a client",
                            printable(name)),
                "add a [[client]] with that name to gpuprofd's configuration, "
                "and reload it");
  }
  return listed->second;
}

std::string Policy::summary() const {
  if (!tls_) return "TCP is off";
  const std::size_t count = config_.clients.size();
  return fmt::format("TCP is on, for {} client{}", count,
                     count == 1 ? "" : "s");
}

std::vector<std::string> Policy::warnings() const {
  const TlsContext* served = tls_ ? tls() : metrics_tls();
  std::vector<std::string> all;
  if (served != nullptr) all = served->warnings();
  if (served == nullptr && !config_.clients.empty()) {
    all.emplace_back("clients are listed, but tcp.enabled is not true");
  } else if (served != nullptr && config_.clients.empty()) {
    all.emplace_back("no [[client]] is listed, so TCP refuses everyone");
  }
  const service::RecorderSettings& recorder = config_.settings.recorder;
  if (!recorder.enabled &&
      (config_.metrics || config_.otlp || !recorder.on_incident.empty())) {
    all.emplace_back(
        "recorder.enabled is not true, so metrics, otlp and on_incident have "
        "no job to tell of");
  }
  return all;
}

std::shared_ptr<const Policy> CurrentPolicy::get() const {
  const std::scoped_lock lock(mutex_);
  return policy_;
}

void CurrentPolicy::replace(std::shared_ptr<Policy> next) {
  const std::scoped_lock lock(mutex_);
  std::exchange(policy_, std::move(next))->replaced_.set();
}

}  // namespace gpuprof::server
