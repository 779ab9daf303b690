#include "lib/profile/traces/nesting.h"

#include <algorithm>
#include <tuple>

#include "lib/capture/markers.h"
#include "lib/profile/traces/limits.h"

namespace gpuprof::profile::traces {
namespace {

// How many frames an event may cause to be pushed anew, on average. Without a
// bound, the stacks of events that all overlap would grow as their square.
constexpr std::size_t kRestacksPerEvent = 16;

}  // namespace

StackId Nester::current() const {
  return open_.empty() ? profile::kEmptyStack : open_.back().stack;
}

// A Python event is named for the line where its function begins. Only the
// events that it calls may tell which line it has reached.
StackId Nester::callers_of(const HostEvent& event) {
  if (event.call_site == 0 || event.category != Category::kPython) {
    return current();
  }
  std::size_t above = open_.size();
  while (above > 0 && open_.size() - above < kRestacksPerEvent &&
         open_[above - 1].event->category == Category::kAnnotation) {
    --above;
  }
  if (above == 0) return current();
  const StackId caller = open_[above - 1].stack;
  const auto [entry, added] = frames_at_sites_.try_emplace(
      {stacks_.top_id(caller), event.call_site}, stacks_.top_id(caller));
  if (added) {
    Frame frame = stacks_.top(caller);
    const CallSite& site = call_sites_[event.call_site];
    if (frame.kind == Frame::Kind::kPython && frame.file == site.file &&
        site.line > 0) {
      frame.line = site.line;
      entry->second = stacks_.intern(frame);
    }
  }
  StackId stack = stacks_.push(stacks_.caller(caller), entry->second);
  for (; above < open_.size(); ++above) {
    stack = stacks_.push(stack, open_[above].event->frame);
  }
  return stack;
}

// Returns the event's callers.
StackId Nester::open(const HostEvent& event) {
  const StackId callers = callers_of(event);
  if (open_.size() > kMaxStackDepth) {
    ++too_deep_;
    return current();
  }
  profile::FrameId frame = event.frame;
  if (open_.size() == kMaxStackDepth) {
    ++too_deep_;
    frame = stacks_.intern({.name = std::string(capture::kTruncated)});
  }
  open_.push_back({&event, stacks_.push(callers, frame),
                   open_.empty()
                       ? event.end
                       : std::min(event.end, open_.back().first_end)});
  return callers;
}

void Nester::close_first() {
  const Nanos end = open_.back().first_end;
  still_open_.clear();
  for (; !open_.empty() && open_.back().first_end == end; open_.pop_back()) {
    if (open_.back().event->end > end) {
      still_open_.push_back(open_.back().event);
    }
  }
  if (still_open_.size() > restacks_left_) {
    tangled_ += still_open_.size();
    return;
  }
  restacks_left_ -= still_open_.size();
  std::for_each(still_open_.rbegin(), still_open_.rend(),
                [this](const HostEvent* event) { open(*event); });
}

void Nester::advance(Nanos time, const Listener& listener) {
  while (!open_.empty()) {
    const Nanos until = std::min(time, open_.back().first_end);
    if (until > now_) listener.span(now_, until, current());
    now_ = until;
    if (open_.back().first_end > time) break;
    close_first();
  }
  now_ = time;
}

void Nester::nest(std::vector<HostEvent> events, const Listener& listener) {
  std::ranges::stable_sort(events, [](const HostEvent& a, const HostEvent& b) {
    return std::tie(a.start, b.end, a.category) <
           std::tie(b.start, a.end, b.category);
  });
  for (const HostEvent& event : events) {
    restacks_left_ += kRestacksPerEvent;
    advance(event.start, listener);
    listener.begin(event, open(event));
  }
  advance(std::numeric_limits<Nanos>::max(), listener);
}

}  // namespace gpuprof::profile::traces
