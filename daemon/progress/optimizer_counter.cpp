#include "daemon/progress/optimizer_counter.h"

#include <algorithm>
#include <cmath>

#include "daemon/owners/inventory_reader.h"
#include "lib/frameworks/torch/training_state.h"

namespace gpuprof::progress {
namespace {

constexpr Nanos kCountingPeriod = 100 * kMillisecond;
// To see single steps, a version is at first read this often, for this long.
constexpr Nanos kLearningPeriod = 2 * kMillisecond;
constexpr Nanos kLongestLearning = 2 * kSecond;
constexpr std::size_t kRisesToLearnFrom = 5;
// A job may go on with another optimizer, or load another state.
constexpr Nanos kLongestRest = 10 * kSecond;
constexpr Nanos kShortestSearchPeriod = kSecond;
constexpr Nanos kLongestSearchPeriod = 20 * kSecond;
// Searches come to take at most one part in this many of a CPU.
constexpr int kSearchShare = 500;
// A server may go on importing for ever.
constexpr int kMaxEagerSearches = 100;
constexpr Nanos kLongestSearch = 2 * kSecond;
constexpr std::size_t kMaxCountersOfOptimizer = 32;
constexpr std::size_t kMaxOptimizersTried = 16;
// More than this between two readings is no counter's doing.
constexpr std::uint64_t kLargestRise = 100'000;

}  // namespace

OptimizerCounter::OptimizerCounter(const os::Process& process,
                                   sampling::Program program)
    : process_(process.duplicate()),
      program_(std::move(program)),
      objects_(program_.image.memory(), program_.runtime.layout) {}

Nanos OptimizerCounter::period() const {
  if (!counter_) return kShortestSearchPeriod;
  return stride_ == 0 && learning_since_ &&
                 now() - *learning_since_ < kLongestLearning
             ? kLearningPeriod
             : kCountingPeriod;
}

std::optional<std::uint64_t> OptimizerCounter::value_of(Counter counter) {
  if (!tensors_) return std::nullopt;
  const Address object = objects_.memory().pointer(counter.slot);
  const auto tensor = tensors_->of_object(object);
  if (counter.kind != Counter::Kind::kNumber) {
    return tensor ? tensors_->version_of(*tensor) : std::nullopt;
  }
  if (!tensor) {
    return objects_.type_name(object) == "int" ? objects_.natural_number(object)
                                               : std::nullopt;
  }
  const frameworks::TensorFields& fields = tensor->fields;
  if (fields.device != frameworks::TensorDevice::kCpu || fields.elements != 1 ||
      fields.storage_offset != 0 ||
      fields.dtype >= frameworks::kDtypes.size() ||
      frameworks::kDtypes[fields.dtype].name != "float32") {
    return std::nullopt;
  }
  // Beyond this, adding one changes nothing.
  constexpr float kLargestCount = 1 << 24;
  const float count =
      objects_.memory().value<float>(tensor->storage.address).value_or(-1);
  if (!(count >= 0 && count < kLargestCount) || count != std::floor(count)) {
    return std::nullopt;
  }
  return static_cast<std::uint64_t>(count);
}

// Adam and its like count for each parameter, on the GPU if they are fused.
// Others count for each group. SGD only changes the weights.
std::vector<OptimizerCounter::Counter> OptimizerCounter::counters_in(
    Address optimizer) {
  std::vector<Counter> counters;
  const auto add_step_of = [&](Address dict) {
    const auto entries = objects_.dict_items(dict);
    if (const auto* step =
            objects_.find_item(entries, frameworks::kStepCounter)) {
      counters.push_back({step->slot, Counter::Kind::kNumber});
      counters.push_back({step->slot, Counter::Kind::kVersion});
    }
  };
  const auto states = objects_.dict_items(
      objects_.attribute(optimizer, frameworks::kOptimizerState));
  for (std::size_t i = 0; i < std::min(states.size(), kMaxCountersOfOptimizer);
       ++i) {
    add_step_of(states[i].value);
  }
  const auto groups = objects_.list_items(
      objects_.attribute(optimizer, frameworks::kParameterGroups));
  if (groups.empty()) return counters;
  add_step_of(groups.front());
  const Address weights =
      objects_.dict_item(groups.front(), frameworks::kGroupParameters);
  if (objects_.shape_of(weights) != cpython::Shape::kList) return counters;
  const Address first =
      objects_.memory().pointer(weights + objects_.layout().list_items);
  // The last ones, since the first layers may be frozen.
  const std::uint64_t count = objects_.length(weights);
  for (std::uint64_t i =
           count - std::min<std::uint64_t>(count, kMaxCountersOfOptimizer);
       i < count; ++i) {
    counters.push_back(
        {first + i * cpython::kWord, Counter::Kind::kWeightVersion});
  }
  return counters;
}

// Of the best kind, the highest: not every parameter takes part in every step.
void OptimizerCounter::choose_counter() {
  std::optional<Counter> best;
  std::uint64_t highest = 0;
  const auto consider = [&](Counter counter) {
    const auto value = value_of(counter);
    if (value && (!best || counter.kind < best->kind ||
                  (counter.kind == best->kind && *value > highest))) {
      best = counter;
      highest = *value;
    }
  };
  for (const Address optimizer : optimizers_) {
    std::ranges::for_each(counters_in(optimizer), consider);
  }
  if (best && counter_ && best->slot == counter_->slot &&
      best->kind == counter_->kind) {
    return;
  }
  counter_ = best;
  value_ = highest;
  counted_.reset();
  stride_ = best && best->kind == Counter::Kind::kNumber ? 1 : 0;
  single_rises_.clear();
  learning_since_.reset();
}

// A job imports as it starts up, and as it makes its optimizer. So searches
// wait for a pause in that, and are then frequent again.
bool OptimizerCounter::is_search_due() {
  const Nanos time = now();
  if (counter_) return time >= next_search_ && time - risen_ > kLongestRest;
  const std::uint64_t modules = objects_.module_count(program_.interpreter);
  if (std::exchange(modules_, modules) == modules ||
      searches_ > kMaxEagerSearches) {
    return time >= next_search_;
  }
  search_period_ = 0;
  next_search_ = time;
  return time - searched_ > kLongestSearchPeriod;
}

void OptimizerCounter::search(const std::function<bool()>& is_late) {
  const Nanos began = now();
  const Nanos work_before = now(CLOCK_THREAD_CPUTIME_ID);
  if (!build_) build_ = models::find_tensor_build(process_, objects_.memory());
  if (build_) {
    if (!tensors_) tensors_.emplace(objects_, build_->layout);
    optimizers_ =
        owners::InventoryReader(objects_, program_.runtime, build_->layout)
            .read({},
                  [&] { return is_late() || now() - began > kLongestSearch; })
            .optimizers;
    optimizers_.resize(std::min(optimizers_.size(), kMaxOptimizersTried));
    // Its counter may only rest, while the job is where no variable leads to
    // it.
    if (!optimizers_.empty()) choose_counter();
  }
  const Nanos work = now(CLOCK_THREAD_CPUTIME_ID) - work_before;
  search_period_ =
      std::clamp(search_period_ * 5 / 4, kShortestSearchPeriod,
                 std::max(kLongestSearchPeriod, kSearchShare * work));
  searched_ = now();
  next_search_ = searched_ + search_period_;
  ++searches_;
}

// A rise that follows a reading without one is mostly that of a single step.
void OptimizerCounter::learn_stride(std::uint64_t rise, bool was_still) {
  if (!learning_since_) {
    learning_since_ = now();
    // An optimizer makes its state in its first step.
    if (counter_ && counter_->kind == Counter::Kind::kWeightVersion) {
      choose_counter();
    }
    return;
  }
  if (was_still) single_rises_.push_back(rise);
  if (single_rises_.size() < kRisesToLearnFrom) return;
  std::ranges::sort(single_rises_);
  stride_ = single_rises_[single_rises_.size() / 2];
}

std::optional<std::uint32_t> OptimizerCounter::read(
    bool may_search, const std::function<bool()>& is_late) {
  const auto value = counter_ ? value_of(*counter_) : std::nullopt;
  if (!value || *value - value_ > kLargestRise) counter_.reset();
  if (!value || !counter_ || *value == value_) {
    was_still_ = true;
    if (may_search && is_search_due()) search(is_late);
    return std::nullopt;
  }
  if (!program_.image.is_current()) return std::nullopt;
  const std::uint64_t rise = *value - std::exchange(value_, *value);
  const bool was_still = std::exchange(was_still_, false);
  risen_ = now();
  if (stride_ == 0) {
    learn_stride(rise, was_still);
    return std::nullopt;
  }
  if (!counted_) {
    counted_ = value_;
    search_period_ = 0;
    return 0;
  }
  const std::uint64_t steps = (value_ - *counted_) / stride_;
  *counted_ += steps * stride_;
  return steps == 0 ? std::nullopt : std::optional<std::uint32_t>(steps);
}

}  // namespace gpuprof::progress
