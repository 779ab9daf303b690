#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "daemon/notices/notice.h"
#include "daemon/owners/inventory_reader.h"
#include "lib/os/proc/program_image.h"

namespace gpuprof::owners {

// Follows what one process's models and optimizers hold, and keeps the reading
// in which they held most. For one thread at a time.
class ProcessOwners {
 public:
  // `id` is that of the process's record. Throws OutOfDescriptors.
  ProcessOwners(std::uint32_t id, const os::Process& process,
                os::ProgramImage image, const cpython::Runtime& runtime);
  ProcessOwners(const ProcessOwners&) = delete;
  ProcessOwners& operator=(const ProcessOwners&) = delete;

  // Reads everything, which takes some tens of microseconds a tensor. It gives
  // up once `is_late` says so, and then keeps what it had.
  void read_all(const std::function<bool()>& is_late);
  // Looks whether there are more gradients than ever, mostly in one system
  // call.
  void poll_gradients();

  bool has_been_read() const { return has_been_read_; }
  bool has_ended() const { return has_ended_; }
  bool has_tensors() const { return !inventory_.claims.empty(); }
  bool lacks_gradients() const { return !missing_.empty(); }
  Nanos last_growth() const { return last_growth_; }

  // Empty if nothing has changed since the last one.
  std::optional<v1::Owners> take_record();
  // What the records lack, if anything.
  std::optional<notices::Notice> notice() const;

 private:
  bool find_layout();
  bool is_better(const Inventory& next) const;
  void note_gone(const Claims& kept, const Claims& current);
  std::vector<Address> read_slots(std::span<const std::size_t> slots);
  void read_gradients(bool even_if_fewer);
  bool is_current();

  const std::uint32_t id_;
  const os::Process process_;
  os::ProgramImage image_;
  const cpython::Runtime runtime_;
  const cpython::Objects objects_;
  std::optional<InventoryReader> reader_;
  Address no_tensor_ = 0;  // What a slot without a gradient points to.

  Inventory inventory_;
  std::uint64_t last_parameter_bytes_ = 0;  // Of the last reading, kept or not.
  Claims gradients_;
  Nanos gradients_time_ = 0;
  std::uint64_t gradient_elements_ = 0;
  std::vector<std::size_t> missing_;  // The slots that had none of those.
  std::size_t next_missing_ = 0;
  std::unordered_set<Address> gone_;

  Nanos last_growth_ = now();
  bool has_been_read_ = false;
  bool has_changed_ = false;
  bool has_ended_ = false;
  bool is_layout_unknown_ = false;
};

}  // namespace gpuprof::owners
