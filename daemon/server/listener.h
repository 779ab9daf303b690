#pragma once

#include <string>

#include "daemon/service/service.h"

namespace gpuprof::service {

// The daemon's Unix socket. Anyone may connect; check_access() decides the
// rest.
class Listener {
 public:
  // Throws Error if the path is unusable, or another daemon has it.
  explicit Listener(std::string path);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // Serves until `quit` becomes readable, then ends every capture cleanly.
  void serve(Service& service, int quit);

 private:
  std::string path_;
  os::Fd socket_;
};

}  // namespace gpuprof::service
