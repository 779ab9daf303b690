// A finding is data: a kind with its evidence, a place and a cost. Its words
// are made last, in lib/report/findings.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>
#include <variant>

#include "lib/analysis/findings/alarm_details.h"
#include "lib/analysis/findings/compile_details.h"
#include "lib/analysis/findings/deadlock_details.h"
#include "lib/analysis/findings/device_details.h"
#include "lib/analysis/findings/memory_details.h"
#include "lib/analysis/findings/rank_details.h"
#include "lib/analysis/findings/time_details.h"
#include "lib/analysis/findings/usage_details.h"

namespace gpuprof::analysis {

struct FindingKind {
  std::string_view name;        // In every output, and so a contract.
  bool compares_ranks = false;  // Its text then says which rank it is about.
  bool shows_in_dump = false;   // One instant can be evidence enough.
  bool names_process = false;   // In its own text.
};

template <typename Details>
struct KindOf : FindingKind {};

// A row here makes a kind. The build then fails until it has a wording.
// Findings about memory are listed in this order.
inline constexpr std::tuple kFindingKinds = {
    KindOf<FailedAllocation>{{"oom"}},
    KindOf<Leak>{{"leak"}},
    KindOf<ReferenceCycle>{{"cycle"}},
    KindOf<MemoryPeak>{{"peak"}},
    KindOf<CopyOnWrite>{{"copy_on_write"}},
    KindOf<Deadlock>{{.name = "hang", .shows_in_dump = true}},
    KindOf<Hang>{
        {.name = "hang", .compares_ranks = true, .shows_in_dump = true}},
    KindOf<CpuStarvation>{{"cpu_starved"}},
    KindOf<Straggler>{{.name = "straggler", .compares_ranks = true}},
    KindOf<GpuHealth>{{"gpu_health"}},
    KindOf<Communication>{{.name = "communication", .compares_ranks = true}},
    KindOf<DataLoaderWait>{{"data_loader"}},
    KindOf<GilWait>{{"gil"}},
    KindOf<GarbageCollection>{{"gc"}},
    KindOf<Compilation>{{"compile"}},
    KindOf<EagerFallback>{{"compile"}},
    KindOf<FrequentSync>{{"sync"}},
    KindOf<TinyKernels>{{"launch_bound"}},
    KindOf<SlowHostCode>{{"python"}},
    KindOf<PageableUploads>{{"transfer"}},
    KindOf<Checkpoints>{{"checkpoint"}},
    KindOf<Evaluations>{{"evaluation"}},
    KindOf<Stall>{{"stall"}},
    KindOf<Slowdown>{{"slowdown"}},
    KindOf<MemoryRunningOut>{{.name = "leak", .names_process = true}},
    KindOf<Death>{{.name = "death", .names_process = true}},
};

template <typename... Details>
std::variant<Details...> variant_of_kinds(std::tuple<KindOf<Details>...> kinds);

using FindingDetails = decltype(variant_of_kinds(kFindingKinds));

// It refers to the profile that it was found in.
struct Finding {
  FindingDetails details;
  // The line to change: the user's own, where the stack has one. May be null.
  const Frame* place = nullptr;
  const Process* process = nullptr;
  std::uint64_t bytes = 0;  // Its cost is either this,
  Nanos lost = 0;           // or this.
  Nanos whole = 0;          // The sampled time that `lost` is a share of.
  std::optional<Nanos> time = {};  // When, if it is about a single event.
  bool blames_process = true;  // Otherwise that is only one of those affected.
  std::size_t other_processes = 0;  // That have the same finding.

  template <typename Details>
  bool is() const {
    return std::holds_alternative<Details>(details);
  }
  const FindingKind& kind() const {
    return std::visit(
        []<typename Details>(const Details&) -> const FindingKind& {
          return std::get<KindOf<Details>>(kFindingKinds);
        },
        details);
  }
  // Null unless it is a hang, and a flight recorder tells of one.
  const OpenCollective* open_collective() const {
    const auto* hang = std::get_if<Hang>(&details);
    const auto* deadlock = std::get_if<Deadlock>(&details);
    if (hang != nullptr && hang->open) return &*hang->open;
    return deadlock != nullptr && deadlock->open ? &*deadlock->open : nullptr;
  }
  std::string_view file() const {
    return place == nullptr ? std::string_view() : place->file;
  }
  int line() const { return place == nullptr ? 0 : place->line; }
};

// Findings for which the evidence was too thin. Silence would pass for health.
struct Withheld {
  enum class Reason : std::uint8_t {
    kDroppedGpuEvents,     // So nothing is said on why `gpu` was idle.
    kDroppedMemoryEvents,  // So nothing is said of leaks in `pool`.
    // `place` still holds `count` bytes of `pool`, but its process did not
    // grow.
    kNoGrowth,
    kTooFewSamples,
    kNoAllocations,    // Resident memory grew by `count` bytes, from no known
                       // line.
    kIncompleteTrace,  // So nothing is said on why `gpu` was idle.
    kUnrecordedWork,   // For `time`, the host waited at `place` and `gpu` shows
                       // no work.
    // So it is not known how often they come. They took `time`.
    kOneCheckpoint,
    kOneEvaluation,
    // So it is not known which collective is open.
    kRecorderOff,
    kRecorderTooOld,
    kRecorderNotFound,
  };

  Reason reason = Reason::kTooFewSamples;
  const Process* process = nullptr;
  std::uint64_t count = 0;  // Of those events or samples.
  const Gpu* gpu = nullptr;
  const MemoryPool* pool = nullptr;
  const Frame* place = nullptr;
  Nanos time = 0;

  bool shows_in_dump() const { return reason >= Reason::kRecorderOff; }
};

// What a detector returns.
struct Detected {
  std::vector<Finding> findings = {};
  std::vector<Withheld> withheld = {};
};

}  // namespace gpuprof::analysis
