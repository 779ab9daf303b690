// `gpuprof certs`: a small certificate authority in a folder.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpuprof::cli {

struct CertsOptions {
  enum class Action { kInit, kServer, kClient };

  Action action = Action::kInit;
  std::string folder = "gpuprof-certs";
  std::vector<std::string> names;  // Each gets a certificate of its own.
  // More names or addresses, which every server's certificate gets.
  std::vector<std::string> also;
  std::uint32_t days = 0;  // Zero: the default.
};

// Throws Error.
void make_certificates(const CertsOptions& options);

}  // namespace gpuprof::cli
