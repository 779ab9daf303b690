// The part of a profile that goes into the page.
#pragma once

#include "lib/analysis/query/view.h"

namespace gpuprof::report::viewer {

// Of spans, events, allocations and frees together. Each costs the browser
// about 60 bytes.
inline constexpr std::size_t kMaxTimelineItems = 5'000'000;

class Scope {
 public:
  explicit Scope(const analysis::View& view);

  const analysis::View& view() const { return view_; }
  const profile::Profile& profile() const { return view_.profile(); }
  bool has_thread(std::size_t thread) const { return threads_[thread]; }
  const std::vector<bool>& processes() const { return processes_; }

  // Like View::shown_stack, but never empty.
  profile::StackId stack(profile::StackId recorded) const;

  // Set if the timeline is too long. What starts at this time of its capture,
  // or later, is left out of it.
  std::optional<Nanos> horizon() const { return horizon_; }
  bool has_time(Nanos time) const { return !horizon_ || time < *horizon_; }

 private:
  void select_threads();
  void find_horizon();

  const analysis::View& view_;
  std::vector<bool> threads_;
  std::vector<bool> processes_;
  profile::StackId no_python_ = profile::kEmptyStack;
  std::optional<Nanos> horizon_;
};

}  // namespace gpuprof::report::viewer
