#pragma once

#include <memory>
#include <mutex>

#include "daemon/server/tls/tls_context.h"
#include "daemon/service/access.h"

namespace gpuprof::server {

// One reading of the configuration and of the certificates that it names. It
// never changes, and all threads share it.
class Policy {
 public:
  // Throws Error.
  explicit Policy(Config config);

  const Config& config() const { return config_; }
  const TlsContext* tls() const { return tls_ ? &*tls_ : nullptr; }

  // These two are null where loopback makes TLS needless.
  const TlsContext* metrics_tls() const {
    return metrics_tls_ ? &*metrics_tls_ : nullptr;
  }
  const TlsContext* otlp_tls() const {
    return otlp_tls_ ? &*otlp_tls_ : nullptr;
  }

  service::Caller admit(service::Caller local) const;
  // Of one who shook hands under the policy `admitted_by`. Throws Error to
  // refuse.
  Rights rights_of(const Chain& chain, const Policy& admitted_by) const;

  std::string summary() const;
  std::vector<std::string> warnings() const;

  // Becomes readable when another has taken its place.
  int replaced() const { return replaced_.fd(); }

 private:
  friend class CurrentPolicy;

  Config config_;
  std::optional<TlsContext> tls_;
  std::optional<TlsContext> metrics_tls_;
  std::optional<TlsContext> otlp_tls_;
  os::Event replaced_;
};

// Safe from any thread.
class CurrentPolicy {
 public:
  explicit CurrentPolicy(std::shared_ptr<Policy> first)
      : policy_(std::move(first)) {}

  std::shared_ptr<const Policy> get() const;
  void replace(std::shared_ptr<Policy> next);

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Policy> policy_;
};

}  // namespace gpuprof::server
