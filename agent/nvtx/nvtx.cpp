// NVTX ranges, straight from the program. If we took them from CUPTI, the first
// range would attach CUPTI for good.
#include <pthread.h>

#include <array>
#include <string>
#include <utility>

#include "agent/journal/journal.h"
#include "agent/nvtx/abi.h"

namespace gpuprof::agent::nvtx {
namespace {

constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kLongestName = 256;

// The ranges that one thread is in. They are kept between windows too, since a
// range may be much older than the window in which it ends.
struct Ranges {
  struct Times {
    Nanos start = 0;
    Nanos inner = 0;  // Within the window.
    Nanos window = 0;
  };
  std::array<std::string, kMaxDepth> names;
  std::array<Times, kMaxDepth> times;
  std::size_t depth = 0;
};

pthread_key_t ranges_key;

Ranges* ranges_of_thread() {
  auto* ranges = static_cast<Ranges*>(::pthread_getspecific(ranges_key));
  if (ranges == nullptr) {
    ::pthread_setspecific(ranges_key, ranges = new (std::nothrow) Ranges);
  }
  return ranges;
}

int push(const char* name) noexcept {
  Ranges* ranges = ranges_of_thread();
  if (ranges == nullptr) return -1;
  const std::size_t level = ranges->depth++;
  if (level >= kMaxDepth) return static_cast<int>(level);
  try {
    ranges->names[level] =
        std::string_view(name == nullptr ? "[unnamed range]" : name)
            .substr(0, kLongestName);
  } catch (const std::bad_alloc&) {
    ranges->names[level].clear();
  }
  ranges->times[level] = {.start = journal::is_open() ? now() : 0};
  return static_cast<int>(level);
}

int pop() noexcept {
  Ranges* ranges = ranges_of_thread();
  if (ranges == nullptr || ranges->depth == 0) return -1;
  const std::size_t level = --ranges->depth;
  const Nanos window = journal::opened_at();
  if (level >= kMaxDepth || window == 0) return static_cast<int>(level);

  const auto inner_time = [&](std::size_t at) -> Nanos& {
    Ranges::Times& times = ranges->times[at];
    if (std::exchange(times.window, window) != window) times.inner = 0;
    return times.inner;
  };
  const Nanos start = std::max(ranges->times[level].start, window);
  const Nanos end = now();
  if (level > 0) inner_time(level - 1) += end - start;
  journal::add_range(std::span(ranges->names).first(level + 1), start, end,
                     end - start - inner_time(level));
  return static_cast<int>(level);
}

int push_with_attributes(const Attributes* attributes) noexcept {
  const bool is_text =
      attributes != nullptr && (attributes->message_type == kAsciiMessage ||
                                attributes->message_type == kRegisteredMessage);
  return push(is_text ? attributes->message : nullptr);
}

int push_wide(const wchar_t* /*name*/) noexcept { return push(nullptr); }

// All domains share a thread's stack of ranges.
int push_in_domain(void* /*domain*/, const Attributes* attributes) noexcept {
  return push_with_attributes(attributes);
}

int pop_in_domain(void* /*domain*/) noexcept { return pop(); }

// The handle is the text itself. Programs register each string once.
const char* register_string(void* /*domain*/, const char* text) noexcept {
  return text == nullptr ? nullptr : ::strndup(text, kLongestName);
}

template <typename Function>
void install(const CallbackExports& exports, Entry entry, Function* function) {
  void*** table = nullptr;
  unsigned size = 0;
  if (exports.get_function_table(entry.module, &table, &size) != 0 &&
      entry.index < size && table[entry.index] != nullptr) {
    *table[entry.index] = reinterpret_cast<void*>(function);
  }
}

}  // namespace
}  // namespace gpuprof::agent::nvtx

// Each library that was built with NVTX calls this before its first range.
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    const void* (*get_exports)(std::uint32_t)) noexcept {
  using namespace gpuprof::agent::nvtx;
  static const bool has_key =
      ::pthread_key_create(&ranges_key, [](void* ranges) {
        delete static_cast<Ranges*>(ranges);
      }) == 0;
  const auto* exports =
      static_cast<const CallbackExports*>(get_exports(kCallbackExports));
  if (exports == nullptr || !has_key) return 0;
  install(*exports, kPushWithAttributes, push_with_attributes);
  install(*exports, kPush, push);
  install(*exports, kPushWide, push_wide);
  install(*exports, kPop, pop);
  install(*exports, kPushInDomain, push_in_domain);
  install(*exports, kPopInDomain, pop_in_domain);
  install(*exports, kRegisterString, register_string);
  return 1;
}
