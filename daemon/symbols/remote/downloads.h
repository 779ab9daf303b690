#pragma once

#include <optional>

#include "daemon/symbols/remote/worker_process.h"
#include "lib/base/error.h"

namespace gpuprof::symbols::worker {

struct Settings {
  std::string user;
  std::vector<std::string> debuginfod_urls;
  std::string debuginfod_cache;
};

// The daemon's end of one capture's downloads from debuginfod servers. It
// belongs to the thread of its RemoteSymbolizer.
class Downloads {
 public:
  // `settings` must outlive this object.
  explicit Downloads(const Settings& settings) : settings_(settings) {}

  // Closed if no server has it. A failure is added to `notices`, and nothing
  // more is tried after it.
  os::Fd debug_file(const std::string& build_id, std::vector<Error>& notices);

 private:
  static constexpr Nanos kTotalTimeout = 60 * kSecond;

  os::Fd ask(const std::string& build_id);

  const Settings& settings_;
  std::optional<WorkerProcess> worker_;
  Nanos time_left_ = kTotalTimeout;
};

}  // namespace gpuprof::symbols::worker
