#include "lib/cpython/layout/layout.h"

#include <pthread.h>

#include <array>

#include "lib/base/bytes.h"

namespace gpuprof::cpython {
namespace {

// The GIL holds two mutexes, which are larger on aarch64.
constexpr Offset by_cpu(Offset on_x86_64, Offset on_aarch64) {
  return sizeof(pthread_mutex_t) == 40 ? on_x86_64 : on_aarch64;
}

constexpr auto kReleases = std::to_array<ReleaseLayout>({
#include "lib/cpython/layout/layouts_generated.inc"
});

struct Published {
  Offset Layout::*field;
  Offset Layout::*position;
};

// These structures are private to the interpreter, and grow in patch releases.
constexpr auto kMovable = std::to_array<Published>({
    {&Layout::runtime_interpreters, &Layout::debug_runtime_interpreters},
    {&Layout::interp_next, &Layout::debug_interp_next},
    {&Layout::interp_id, &Layout::debug_interp_id},
    {&Layout::interp_threads, &Layout::debug_interp_threads},
    {&Layout::interp_modules, &Layout::debug_interp_modules},
    {&Layout::interp_gil, &Layout::debug_interp_gil},
    {&Layout::interp_gc, &Layout::debug_interp_gc},
});

// We need fields beside these whose offsets CPython does not publish. If one of
// these has moved, those may have too, and the layout cannot be corrected.
constexpr auto kFixed = std::to_array<Published>({
    {&Layout::gc_collecting, &Layout::debug_gc_collecting},
    {&Layout::thread_next, &Layout::debug_thread_next},
    {&Layout::thread_interp, &Layout::debug_thread_interp},
    {&Layout::thread_pthread, &Layout::debug_thread_pthread},
    {&Layout::thread_tid, &Layout::debug_thread_tid},
    {&Layout::thread_frame, &Layout::debug_thread_frame},
    {&Layout::thread_chunk, &Layout::debug_thread_chunk},
    {&Layout::frame_previous, &Layout::debug_frame_previous},
    {&Layout::frame_code, &Layout::debug_frame_code},
    {&Layout::frame_instruction, &Layout::debug_frame_instruction},
    {&Layout::frame_owner, &Layout::debug_frame_owner},
    {&Layout::code_size, &Layout::debug_code_size},
    {&Layout::code_file, &Layout::debug_code_file},
    {&Layout::code_lines, &Layout::debug_code_lines},
    {&Layout::object_type, &Layout::debug_object_type},
    {&Layout::string_ascii_data, &Layout::debug_string_ascii_data},
});

}  // namespace

std::span<const ReleaseLayout> release_layouts() { return kReleases; }

const Layout* find_layout(const Version& version) {
  const Layout* found = nullptr;
  for (const auto& [since, layout] : kReleases) {
    if (since.major == version.major && since.minor == version.minor &&
        since.patch <= version.patch &&
        since.free_threaded == version.free_threaded && !version.preview) {
      found = &layout;
    }
  }
  return found;
}

bool apply_debug_offsets(Layout& layout, std::span<const std::byte> published) {
  constexpr std::uint64_t kLargestOffset = 1 << 24;
  const auto value = [&](const Published& entry) {
    return load<std::uint64_t>(published.data(), layout.*entry.position);
  };
  for (const Published& entry : kFixed) {
    if (value(entry) != static_cast<std::uint64_t>(layout.*entry.field)) {
      return false;
    }
  }
  for (const Published& entry : kMovable) {
    if (value(entry) > kLargestOffset) return false;
    layout.*entry.field = static_cast<Offset>(value(entry));
  }
  return true;
}

}  // namespace gpuprof::cpython
