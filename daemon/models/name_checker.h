#pragma once

#include <cstdint>
#include <vector>

#include "daemon/models/module_index.h"

namespace gpuprof::models {

// Tells whether modules still have the names that an index gives them. Python
// hands a freed module's address to the next one, so an address proves nothing.
// What does is that each pointer from the root down is still in its place: the
// root loses its attributes when it dies, and keeps all the rest alive.
//
// It belongs to one thread.
class NameChecker {
 public:
  // `index` must outlive it.
  explicit NameChecker(const ModuleIndex& index)
      : index_(&index), states_(index.modules.size()) {}

  // Includes the module, and those that hold it, in the next check().
  void want(ModuleId id);
  bool has_wanted() const { return !wanted_.empty(); }

  // Mostly one system call. Returns false if it finds that a module has gone.
  [[nodiscard]] bool check(const cpython::Objects& objects);

  // Whether it, or one that holds it, has ever failed a check.
  bool is_gone(ModuleId id) const;

 private:
  enum class State : std::uint8_t { kIdle, kWanted, kGone };

  const ModuleIndex* index_;
  std::vector<State> states_;
  std::vector<ModuleId> wanted_;
  std::vector<os::ReadRequest> requests_;
  std::vector<std::byte> buffer_;
};

}  // namespace gpuprof::models
