#pragma once

#include <optional>

#include "daemon/symbols/remote/worker_process.h"
#include "daemon/symbols/symbolizer_settings.h"
#include "lib/base/error.h"

namespace gpuprof::symbols::worker {

// The daemon's end of one capture's downloads from debuginfod servers. It
// belongs to the thread of its RemoteSymbolizer.
class Downloads {
 public:
  // `settings` must outlive this object.
  explicit Downloads(const SymbolizerSettings& settings)
      : settings_(settings) {}

  // Closed if no server has it. A failure is added to `notices`, and nothing
  // more is tried after it.
  os::Fd debug_file(const std::string& build_id, std::vector<Error>& notices);

 private:
  static constexpr Nanos kTotalTimeout = 60 * kSecond;

  os::Fd ask(const std::string& build_id);

  const SymbolizerSettings& settings_;
  std::optional<WorkerProcess> worker_;
  Nanos time_left_ = kTotalTimeout;
};

}  // namespace gpuprof::symbols::worker
