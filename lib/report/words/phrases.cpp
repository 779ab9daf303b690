#include "lib/report/words/phrases.h"

#include <fmt/format.h>

#include <numeric>

#include "lib/base/text.h"
#include "lib/capture/markers.h"
#include "lib/capture/pools.h"

namespace gpuprof::report {

namespace {

struct CauseWords {
  std::string_view name;
  std::string_view phrase;
};

CauseWords words_of(analysis::Cause cause) {
  using analysis::Cause;
  switch (cause) {
    case Cause::kDataLoader:
      return {"data_loader", "waiting for the DataLoader"};
    case Cause::kGil:
      return {"gil", "waiting for the GIL"};
    case Cause::kGc:
      return {"gc", "garbage collection"};
    case Cause::kCompile:
      return {"compile", "compiling"};
    case Cause::kImport:
      return {"import", "importing"};
    case Cause::kSync:
      return {"sync", "after a synchronization"};
    case Cause::kCheckpoint:
      return {"checkpoint", "saving a checkpoint"};
    case Cause::kTransfer:
      return {"transfer", "after a pageable upload"};
    case Cause::kUnrecordedWork:
      return {"unrecorded_work", "waiting for unrecorded work"};
    case Cause::kLaunch:
      return {"launch_bound", "launching tiny kernels"};
    case Cause::kGpuWait:
      return {"gpu_wait", "waiting for the GPU"};
    case Cause::kPython:
      return {"python", "host code"};
    case Cause::kQueued:
      return {"queued", "between queued kernels"};
    case Cause::kUnknown:
      break;
  }
  return {"unknown", "not recorded"};
}

}  // namespace

std::string place_text(const profile::Frame& place) {
  if (place.kind != profile::Frame::Kind::kPython) return place.name;
  if (place.jit) {
    return fmt::format("{} {} ({})", place.name, capture::kJit,
                       place.short_path());
  }
  return fmt::format("{} ({}:{})", place.name, place.short_path(), place.line);
}

std::string in_place(const profile::Frame* place) {
  return place == nullptr ? "" : " in " + place_text(*place);
}

std::string pool_text(const profile::MemoryPool& pool) {
  if (pool.name == capture::kCpuPool) return "CPU memory";
  if (pool.is_sampled) return "host memory (sampled)";
  return fmt::format("GPU {}'s {}memory", pool.device,
                     pool.name == capture::kCudaPool ? "" : pool.name + " ");
}

std::string share_text(double share) {
  return fmt::format("{:.0f}%", 100 * share);
}

std::string share_text(Nanos part, Nanos whole) {
  return fmt::format(
      "{:.0f}%", whole == 0 ? 0 : 100 * to_seconds(part) / to_seconds(whole));
}

std::string time_text(Nanos time) {
  const auto [unit, name] = time >= kSecond ? std::pair(kSecond, "s")
                            : time >= kMillisecond
                                ? std::pair(kMillisecond, "ms")
                                : std::pair(kMicrosecond, "µs");
  const double value = to_seconds(time) / to_seconds(unit);
  return fmt::format("{:.{}f} {}", value, value < 10 || unit == kSecond ? 1 : 0,
                     name);
}

std::string_view name_of(analysis::Cause cause) { return words_of(cause).name; }

std::string_view phrase_of(analysis::Cause cause) {
  return words_of(cause).phrase;
}

std::string phases_text(const analysis::CompilePhaseTimes& phases) {
  constexpr std::array kNames = {"Dynamo", "AOTAutograd", "Inductor",
                                 "the backend compiler"};
  static_assert(kNames.size() == analysis::kCompilePhases);
  const Nanos total = std::reduce(phases.begin(), phases.end());
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < phases.size(); ++i) {
    if (phases[i] < total / 200) continue;
    parts.push_back(
        fmt::format("{} {}", kNames[i], share_text(phases[i], total)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace gpuprof::report
