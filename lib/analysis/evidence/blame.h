// Charges a thread's time to causes and lines.
#pragma once

#include <algorithm>
#include <map>
#include <span>

#include "lib/analysis/evidence/stack_facts.h"
#include "lib/analysis/evidence/waits.h"
#include "lib/analysis/query/view.h"

namespace gpuprof::analysis {

struct Blame {
  Cause cause = Cause::kUnknown;
  const Frame* place = nullptr;  // Where the thread was. Null if unknown.
  // What held it up from elsewhere: the GIL's holder, or the dataset's code.
  const Frame* source = nullptr;
  const Thread* holder = nullptr;
  LoaderPart loader = LoaderPart::kWaiting;  // With kDataLoader.
  Phase in_pytorch = Phase::kOther;  // With kPython: if PyTorch ran for the
                                     // line, in which phase.

  // The line to change.
  const Frame* culprit() const { return source != nullptr ? source : place; }
  auto operator<=>(const Blame&) const = default;
};

using Charges = std::map<Blame, Nanos>;

struct Share {
  Cause cause = Cause::kUnknown;
  const Frame* place = nullptr;
  Nanos time = 0;
};

// By cause and culprit, largest first.
std::vector<Share> shares_of(const Charges& charges);

// The key with the largest value, in a map that is not empty.
template <typename Map>
const typename Map::value_type& largest(const Map& map) {
  return *std::ranges::max_element(map, {}, &Map::value_type::second);
}

// Events mostly come in order already.
template <typename T, typename Key>
void sort_by(std::vector<T>& items, Key key) {
  if (!std::ranges::is_sorted(items, {}, key)) {
    std::ranges::sort(items, {}, key);
  }
}

// How many samples were taken after `from`, up to and with `to`.
inline std::ptrdiff_t ticks_between(const Capture& capture, Nanos from,
                                    Nanos to) {
  return std::ranges::upper_bound(capture.ticks, to) -
         std::ranges::upper_bound(capture.ticks, from);
}

// A view's profile, prepared for questions about time.
class Evidence {
 public:
  explicit Evidence(const View& view);

  const View& view() const { return view_; }
  const Profile& profile() const { return view_.profile(); }
  const StackFacts& facts(StackId stack) const { return facts_[stack]; }
  const StackFacts& facts(const Span& span) const {
    return facts_[profile().cells[span.cell].stack];
  }
  const StackFacts& facts(const Event& event) const {
    return facts_[profile().events[event.cell].stack];
  }
  const Wait& wait(StackId stack) const { return waits_[stack]; }
  std::span<const Span> spans(std::uint32_t thread) const;
  // Those that reach into the time between the two.
  std::span<const Span> spans(std::uint32_t thread, Nanos from, Nanos to) const;
  const State& state(const Span& span) const {
    return profile().states[profile().cells[span.cell].state];
  }
  std::span<const std::uint32_t> threads(std::size_t process) const {
    return threads_[process];
  }
  const Capture& capture_of(std::uint32_t thread) const;

  // Adds what the thread did between the two times, and returns how much of
  // that time is known.
  Nanos charge(std::uint32_t thread, Nanos from, Nanos to,
               Charges& charges) const;

 private:
  void charge_holders(std::size_t process, const Frame* place, Nanos from,
                      Nanos to, Charges& charges) const;

  const View& view_;
  StackFold<StackFacts> facts_;
  StackFold<Wait> waits_;
  // By process.
  std::vector<std::vector<std::uint32_t>> threads_;
  std::vector<std::vector<Span>> gil_holders_;
};

}  // namespace gpuprof::analysis
