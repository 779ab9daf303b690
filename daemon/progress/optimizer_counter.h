#pragma once

#include <optional>
#include <vector>

#include "daemon/models/tensors/tensor_reader.h"
#include "daemon/sampling/batch.h"

namespace gpuprof::progress {

// Counts one process's steps, by something in an optimizer that each step
// raises. It reads from outside, stops no thread, and belongs to one of ours.
class OptimizerCounter {
 public:
  OptimizerCounter(const os::Process& process, sampling::Program program);
  OptimizerCounter(const OptimizerCounter&) = delete;
  OptimizerCounter& operator=(const OptimizerCounter&) = delete;

  // The steps since it last gave any. Zero if counting begins anew, and empty
  // if there is nothing to tell. A search for the optimizer takes long. It is
  // made only if it `may_search`, and ends once `is_late` says so.
  std::optional<std::uint32_t> read(bool may_search,
                                    const std::function<bool()>& is_late);

  // How soon it wants to be read again.
  Nanos period() const;

 private:
  // A value in a dict or a list.
  struct Counter {
    // The best first. A version may rise more than once in a step.
    enum class Kind : std::uint8_t { kNumber, kVersion, kWeightVersion };

    Address slot = 0;
    Kind kind = Kind::kNumber;
  };

  std::optional<std::uint64_t> value_of(Counter counter);
  std::vector<Counter> counters_in(Address optimizer);
  void choose_counter();
  bool is_search_due();
  void search(const std::function<bool()>& is_late);
  void learn_stride(std::uint64_t rise, bool was_still);

  const os::Process process_;
  sampling::Program program_;
  const cpython::Objects objects_;
  std::optional<models::TensorBuild> build_;
  std::optional<models::TensorReader> tensors_;
  std::vector<Address> optimizers_;
  Nanos next_search_ = 0;
  Nanos search_period_ = 0;
  Nanos searched_ = 0;
  int searches_ = 0;
  std::uint64_t modules_ = 0;  // How many it had imported at the last look.

  std::optional<Counter> counter_;
  std::uint64_t value_ = 0;
  std::optional<std::uint64_t> counted_;  // The value at the last step given.
  Nanos risen_ = 0;                       // When.
  bool was_still_ = false;                // At the reading before.
  std::uint64_t stride_ = 0;              // Its rise in a step. Zero: unknown.
  std::vector<std::uint64_t> single_rises_;
  std::optional<Nanos> learning_since_;
};

}  // namespace gpuprof::progress
