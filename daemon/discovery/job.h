#pragma once

#include <array>
#include <string>
#include <vector>

#include "daemon/discovery/labels.h"

namespace gpuprof::discovery {

// The ids by which the job of a process may be asked for. A plain value.
class Job {
 public:
  // As for dynolog, this is also the id of whatever no scheduler has started.
  static constexpr std::string_view kNone = "0";

  Job() = default;
  explicit Job(const Environment& environment);

  // Takes over the ids of each system of which this job has none.
  void inherit(const Job& other);

  std::vector<std::string> ids() const;
  bool has_id(std::string_view id) const;
  // The plain id, or nothing.
  std::string label() const;

 private:
  enum System : std::uint8_t { kSlurm, kPbs, kLsf, kTorchrun, kSystems };

  std::array<std::vector<std::string>, kSystems> ids_;  // The plain one first.
};

}  // namespace gpuprof::discovery
