#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "daemon/models/module_index.h"

namespace gpuprof::models {

// Modules that were called and have no name, by address, with their classes.
using Hints = std::map<Address, std::string>;
inline constexpr std::size_t kMaxHints = 256;

// Where the sampling thread puts a process's latest index, and the recording
// thread leaves the modules that an agent has seen and the index lacks. Any
// thread may use it.
class SharedIndex {
 public:
  SharedIndex(pid_t pid, const cpython::Layout& layout)
      : pid_(pid), layout_(layout) {}

  pid_t pid() const { return pid_; }
  const cpython::Layout& layout() const { return layout_; }

  std::shared_ptr<const ModuleIndex> index() const {
    const std::lock_guard lock(mutex_);
    return index_;
  }
  void publish(std::shared_ptr<const ModuleIndex> index) {
    const std::lock_guard lock(mutex_);
    index_.swap(index);
  }

  void add_hints(Hints hints) {
    const std::lock_guard lock(mutex_);
    if (hints_.size() < kMaxHints) hints_.merge(hints);
  }
  Hints take_hints() {
    const std::lock_guard lock(mutex_);
    return std::exchange(hints_, {});
  }

 private:
  const pid_t pid_;
  const cpython::Layout layout_;
  mutable std::mutex mutex_;
  std::shared_ptr<const ModuleIndex> index_ =
      std::make_shared<const ModuleIndex>();
  Hints hints_;
};

}  // namespace gpuprof::models
