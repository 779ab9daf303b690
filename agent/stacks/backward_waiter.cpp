#include "agent/stacks/backward_waiter.h"

#include <sys/resource.h>

#include <utility>

#include "agent/stacks/frame_walker.h"
#include "lib/capture/markers.h"
#include "lib/frameworks/names.h"

namespace gpuprof::agent {
namespace {

using cpython::kAbsent;

// Looking at the waiter takes several system calls, so where the graph task is
// unknown, a launch that follows closely on another is taken to be of the same
// backward(). The Python between two backward() calls always takes longer than
// kSurelySameCall. It takes longer than kSameCallWithoutSwitch too, unless the
// waiter runs on this thread's CPU, which shows as a context switch.
constexpr Nanos kSurelySameCall = 10 * kMicrosecond;
constexpr Nanos kSameCallWithoutSwitch = 50 * kMicrosecond;
constexpr Nanos kSearchPeriod = 100 * kMillisecond;
constexpr Nanos kFruitlessSearchPeriod = kMillisecond;
constexpr std::size_t kMaxDepth = 4096;
constexpr std::size_t kMaxRemembered = 4096;
constexpr std::size_t kMaxCodeBytes = 1 << 20;

long context_switches() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw + usage.ru_nivcsw;
}

}  // namespace

std::size_t BackwardWaiter::Pages::read_some(Address address,
                                             std::span<std::byte> into) {
  if (address < start_ || address - start_ + into.size() > size_) {
    start_ = address & ~Address{bytes_.size() - 1};
    size_ = memory_.read_some(start_, bytes_);
    if (address - start_ + into.size() > size_) {
      return memory_.read_some(address, into);
    }
  }
  std::memcpy(into.data(), &bytes_[address - start_], into.size());
  return into.size();
}

BackwardWaiter::BackwardWaiter(const cpython::Runtime& runtime)
    : runtime_(runtime), codes_(memory_, runtime, kMaxCodeBytes) {}

void BackwardWaiter::forget() {
  stacks_.clear();
  graph_task_ = kNoGraphTask;
  invalidate();
}

std::uint32_t BackwardWaiter::intern(Tables& tables, Nanos time,
                                     int graph_task) {
  if (graph_task != kNoGraphTask) {
    if (graph_task != graph_task_) {
      invalidate();
    } else if (stack_ != 0) {
      return stack_;
    }
  }
  const Nanos gap = time - std::exchange(last_used_, time);
  if (gap <= kSurelySameCall) return stack_;
  const long switches = context_switches();
  if (std::exchange(switches_, switches) != switches ||
      gap > kSameCallWithoutSwitch) {
    stack_ = look(tables, time);
    graph_task_ = graph_task;
  }
  return stack_;
}

std::uint32_t BackwardWaiter::look(Tables& tables, Nanos time) {
  std::vector<std::pair<cpython::ThreadStateId, std::size_t>> waiting;
  const auto consider = [&](const cpython::ThreadStateId& thread) {
    if (const auto hash = fingerprint(thread)) {
      waiting.emplace_back(thread, *hash);
    }
  };
  std::ranges::for_each(callers_, consider);
  if (time >= next_search_ || (waiting.empty() && !callers_.empty())) {
    waiting.clear();
    callers_.clear();
    for (const auto& interpreter :
         cpython::list_interpreters(memory_, runtime_)
             .value_or(std::vector<cpython::Interpreter>())) {
      for (const cpython::ThreadState& thread : interpreter.threads) {
        // A backward() within a backward pass runs on the autograd thread.
        if (thread.pthread != ::pthread_self()) consider(thread.id);
      }
    }
    for (const auto& [thread, hash] : waiting) callers_.push_back(thread);
    next_search_ =
        time + (waiting.empty() ? kFruitlessSearchPeriod : kSearchPeriod);
  }
  if (waiting.size() != 1) return 0;

  if (stacks_.size() > kMaxRemembered) stacks_.clear();
  const auto& [thread, hash] = waiting.front();
  std::uint32_t& stack = stacks_[hash];
  if (stack != 0) return stack;
  cpython::StackReader reader(memory_, runtime_.layout, codes_, thread);
  reader.read(cpython::StackReader::Motion::kStill);
  if (reader.stack().unsettled || fingerprint(thread) != hash) return 0;
  for (const cpython::Frame& frame : reader.stack().frames) {
    stack = push_python_frame(tables, stack, *frame.code, frame.line);
  }
  return stack = tables.with_marker(stack, capture::kInferred);
}

// A hash of the thread's calls, if the innermost is backward().
std::optional<std::size_t> BackwardWaiter::fingerprint(
    const cpython::ThreadStateId& thread) {
  const cpython::Layout& layout = runtime_.layout;
  pages_.drop();
  if (pages_.pointer(thread.address + layout.thread_serial) != thread.serial) {
    return std::nullopt;
  }
  Address frame = layout.thread_frame != kAbsent
                      ? pages_.pointer(thread.address + layout.thread_frame)
                      : pages_.pointer(pages_.pointer(thread.address +
                                                      layout.thread_cframe) +
                                       layout.cframe_frame);
  std::array<std::byte, 256> bytes{};
  const cpython::FrameFields fields(bytes.data(), layout);
  std::optional<std::size_t> hash;
  for (std::size_t depth = 0; frame != 0; ++depth, frame = fields.previous()) {
    if (depth == kMaxDepth ||
        !pages_.read(frame, std::span(bytes).first(layout.frame_size))) {
      return std::nullopt;
    }
    if (fields.is_entry_shim()) continue;
    if (!hash && !is_backward(fields.code())) return std::nullopt;
    hash = hash_of(hash.value_or(0), fields.code(), fields.instruction());
  }
  return hash;
}

bool BackwardWaiter::is_backward(Address code) {
  if (backward_codes_.size() > kMaxRemembered) backward_codes_.clear();
  const auto [entry, added] = backward_codes_.try_emplace(code);
  if (const auto read = added ? codes_.read(code) : nullptr) {
    entry->second = frameworks::calls_autograd_engine(read->file, read->name);
  }
  return entry->second;
}

}  // namespace gpuprof::agent
