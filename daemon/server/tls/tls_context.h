#pragma once

#include <openssl/ssl.h>

#include <string>
#include <vector>

#include "daemon/server/config/config.h"
#include "lib/base/owned.h"

namespace gpuprof::server {

// The certificates that a client presented, its own first.
using Chain = std::vector<Owned<X509, X509_free>>;

// The common name. Empty if there is none, or more than one.
std::string name_of(X509* certificate);

// Takes the reason for this thread's last failure from OpenSSL.
std::string tls_failure();

// This host's certificate, and the authorities whose peers it trusts. It
// never changes, and all threads share it.
class TlsContext {
 public:
  enum class Use : std::uint8_t { kControl, kMetrics, kOtlpClient };

  // Reads the files. Throws Error.
  TlsContext(const TlsFiles& config, Use use);

  SSL_CTX* get() const { return context_.get(); }

  // Why a handshake would refuse `chain` now, or null if it would not.
  const char* find_fault(const Chain& chain) const;

  // What will keep clients out, now or soon, without stopping the daemon.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void look_for_trouble(const TlsFiles& config);

  Owned<SSL_CTX, SSL_CTX_free> context_;
  std::vector<std::string> warnings_;
};

}  // namespace gpuprof::server
