#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace gpuprof::service {

// Limits how many of something go on at once. Past a limit it refuses, and
// never waits. Safe from any thread.
class ConcurrencyLimit {
  struct Release {
    uid_t owner;
    void operator()(ConcurrencyLimit* limit) const;
  };

 public:
  // Given back when it is reset or destroyed.
  using Permit = std::unique_ptr<ConcurrencyLimit, Release>;

  // `what` is a plural, for refusals. `on_idle` follows the last permit's
  // return.
  explicit ConcurrencyLimit(std::string what,
                            std::function<void()> on_idle = {})
      : what_(std::move(what)), on_idle_(std::move(on_idle)) {}

  // Throws Error.
  [[nodiscard]] Permit take(uid_t owner, std::size_t most,
                            std::size_t most_per_user);

 private:
  const std::string what_;
  const std::function<void()> on_idle_;
  std::mutex mutex_;
  std::multiset<uid_t> owners_;
};

}  // namespace gpuprof::service
