#pragma once

#include <optional>

#include "daemon/symbols/worker/child.h"
#include "lib/base/error.h"

namespace gpuprof::symbols::worker {

struct Settings {
  std::string user;
  std::vector<std::string> debuginfod_urls;
  std::string debuginfod_cache;
};

// The daemon's end of one capture's downloads from debuginfod servers.
class Downloads {
 public:
  // `settings` must outlive this object.
  explicit Downloads(const Settings& settings) : settings_(settings) {}

  // Closed if no server has it. A failure is added to `notices`, and is the
  // last attempt.
  os::Fd debug_file(const std::string& build_id, std::vector<Error>& notices);

 private:
  static constexpr Nanos kTimeInAll = 60 * kSecond;

  os::Fd ask(const std::string& build_id);

  const Settings& settings_;
  std::optional<Child> child_;
  Nanos time_left_ = kTimeInAll;
};

}  // namespace gpuprof::symbols::worker
