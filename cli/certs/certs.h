// `gpuprof certs`: a small certificate authority in a folder.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpuprof::cli {

struct CertsArguments {
  enum class Action { kInit, kServer, kClient };

  Action action = Action::kInit;
  std::string folder = "gpuprof-certs";
  std::vector<std::string> names;  // Each gets a certificate of its own.
  std::vector<std::string>
      also;                // More names or addresses, for every server's.
  std::uint32_t days = 0;  // Zero: the default.
};

// Throws Error.
void run_certs(const CertsArguments& arguments);

}  // namespace gpuprof::cli
