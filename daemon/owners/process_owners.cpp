#include "daemon/owners/process_owners.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace gpuprof::owners {
namespace {

// So many of the parameters that lack a gradient are looked at in each poll.
constexpr std::size_t kSlotsPerPoll = 16;
constexpr std::size_t kMaxGradients = 100'000;
constexpr Nanos kLongestGradientReading = 500 * kMillisecond;

}  // namespace

ProcessOwners::ProcessOwners(std::uint32_t id, const os::Process& process,
                             os::ProgramImage image,
                             const cpython::Runtime& runtime)
    : id_(id),
      process_(process.duplicate()),
      image_(std::move(image)),
      runtime_(runtime),
      objects_(image_.memory(), runtime_.layout) {}

bool ProcessOwners::is_current() {
  has_ended_ = has_ended_ || !image_.is_current();
  return !has_ended_;
}

bool ProcessOwners::find_layout() {
  const auto build = models::find_tensor_build(process_, image_.memory());
  if (!build) return false;
  no_tensor_ = build->no_tensor;
  reader_.emplace(objects_, runtime_, build->layout);
  return true;
}

bool ProcessOwners::is_better(const Inventory& next) const {
  const auto state = [](const Inventory& one) {
    return bytes_in(one.claims, v1::Owners::OPTIMIZER_STATE);
  };
  const auto parameters = [](const Inventory& one) {
    return bytes_in(one.claims, v1::Owners::PARAMETER);
  };
  if (next.claims.empty()) return false;
  if (state(next) != state(inventory_)) return state(next) > state(inventory_);
  const std::size_t modules = next.modules.modules.size();
  if (state(next) > 0) {
    // While a job trains, its parameters grow only where FSDP gathers them.
    return modules > inventory_.modules.modules.size() ||
           (modules == inventory_.modules.modules.size() &&
            parameters(next) < parameters(inventory_));
  }
  // The latest, since a model may be moved or converted. But one that is being
  // freed is never the same twice.
  return parameters(next) >= parameters(inventory_) ||
         parameters(next) == last_parameter_bytes_;
}

void ProcessOwners::note_gone(const Claims& kept, const Claims& current) {
  std::unordered_set<Address> there;
  for (const Claim& claim : current) there.insert(claim.storage.address);
  for (const Claim& claim : kept) {
    if (!there.contains(claim.storage.address)) {
      has_changed_ |= gone_.insert(claim.storage.address).second;
    }
  }
}

void ProcessOwners::read_all(const std::function<bool()>& is_late) {
  // It fails too while the library is being loaded.
  const bool has_layout = reader_ || find_layout();
  Inventory next = reader_ ? reader_->read(inventory_, is_late) : Inventory();
  if (!is_current()) return;
  is_layout_unknown_ = !has_layout || (reader_ && reader_->is_layout_unknown());
  if (!next.is_whole) return;
  has_been_read_ = true;

  const bool replaces = is_better(next);
  last_parameter_bytes_ = bytes_in(next.claims, v1::Owners::PARAMETER);
  if (!replaces) {
    note_gone(inventory_.claims, next.claims);
    if (!next.optimizers.empty()) inventory_.optimizers = next.optimizers;
  } else {
    if (next.gradient_slots != inventory_.gradient_slots) {
      // The old gradients stand until any of the new parameters has one.
      gradient_elements_ = 0;
      missing_.resize(next.gradient_slots.size());
      std::iota(missing_.begin(), missing_.end(), 0);
      last_growth_ = now();
    }
    has_changed_ |= next.claims != inventory_.claims;
    inventory_ = std::move(next);
  }
  read_gradients(/*even_if_fewer=*/true);
}

// Null where there is no gradient.
std::vector<Address> ProcessOwners::read_slots(
    std::span<const std::size_t> slots) {
  std::vector<Address> pointers(slots.size());
  std::vector<os::ReadRequest> requests(slots.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    requests[i] = {inventory_.gradient_slots[slots[i]].slot,
                   bytes_of(pointers[i])};
  }
  image_.memory().read_all(requests);
  std::ranges::replace(pointers, no_tensor_, Address{0});
  return pointers;
}

void ProcessOwners::read_gradients(bool even_if_fewer) {
  const std::vector<GradientSlot>& slots = inventory_.gradient_slots;
  std::vector<std::size_t> all(slots.size());
  std::iota(all.begin(), all.end(), 0);
  const Nanos time = now();
  const std::vector<Address> pointers = read_slots(all);
  std::uint64_t elements = 0;
  for (const std::size_t i : all) {
    if (pointers[i] != 0) elements += slots[i].elements;
  }
  if (!reader_ || (!even_if_fewer && elements <= gradient_elements_)) return;

  Claims gradients;
  std::vector<std::size_t> missing;
  elements = 0;
  for (const std::size_t i : all) {
    if (pointers[i] != 0 && gradients.size() < kMaxGradients &&
        now() - time < kLongestGradientReading &&
        reader_->read_gradient(slots[i], pointers[i], gradients)) {
      elements += slots[i].elements;
    } else {
      missing.push_back(i);
    }
  }
  if (!is_current()) return;
  if (elements <= gradient_elements_) return note_gone(gradients_, gradients);
  gradients_ = std::move(gradients);
  gradients_time_ = time;
  gradient_elements_ = elements;
  missing_ = std::move(missing);
  last_growth_ = now();
  has_changed_ = true;
}

// There can be more only if one of the parameters that lacked a gradient has
// one.
void ProcessOwners::poll_gradients() {
  std::vector<std::size_t> some(std::min(missing_.size(), kSlotsPerPoll));
  // From all over the model, since backward comes to one part after another.
  const std::size_t stride = missing_.size() / kSlotsPerPoll + 1;
  ++next_missing_;
  for (std::size_t i = 0; i < some.size(); ++i) {
    some[i] = missing_[(next_missing_ + i * stride) % missing_.size()];
  }
  if (std::ranges::any_of(read_slots(some), std::identity())) {
    read_gradients(/*even_if_fewer=*/false);
  }
}

std::optional<v1::Owners> ProcessOwners::take_record() {
  if (!std::exchange(has_changed_, false)) return std::nullopt;
  v1::Owners record = to_record(inventory_, gradients_, gone_);
  record.set_process(id_);
  record.set_time_ns(gradients_.empty() ? inventory_.time : gradients_time_);
  return record;
}

std::optional<notices::Notice> ProcessOwners::notice() const {
  using Reason = notices::OwnersIncomplete::Reason;
  const pid_t pid = process_.pid();
  if (inventory_.claims.empty() && is_layout_unknown_) {
    return notices::TensorsNotRead{pid};
  }
  if (!has_been_read_ && !has_ended_) {
    return notices::OwnersIncomplete{pid, Reason::kTooLarge};
  }
  if (!gradients_.empty() && inventory_.optimizers.empty()) {
    return notices::OwnersIncomplete{pid, Reason::kNoOptimizer};
  }
  return std::nullopt;
}

}  // namespace gpuprof::owners
