// The evidence behind findings of lost time.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "lib/analysis/evidence/stack_facts.h"
#include "lib/analysis/findings/compile_details.h"

namespace gpuprof::analysis {

// Who lost a finding's time.
struct LostTime {
  std::optional<std::uint32_t> idle_gpu = {};  // Either this,
  const Thread* thread = nullptr;              // or this.
};

struct DataLoaderWait : LostTime {
  enum class Bottleneck : std::uint8_t {
    // In these three, the consumer itself is busy.
    kNoWorkers,
    kSampler,
    kReceiving,
    kPinningThread,
    kBusyWorkers,
    kIdleWorkers,
    kStuckWorker,
    kWorkersNotSeen,
  };

  const Frame* waits_at = nullptr;
  Bottleneck bottleneck = Bottleneck::kWorkersNotSeen;
  Nanos bottleneck_time = 0;  // For workers, their time in the dataset.
  Nanos at_place =
      0;  // The part of that at the finding's place, if it is there.
  Nanos waiting =
      0;  // The part of the lost time in which the consumer did nothing.
  std::size_t workers = 0;
  double workers_busy = 0;  // A share of their time.
  bool loading_blocks =
      false;  // It needs no CPU, as for a disk or the network.
  bool is_of_trace = false;
  std::optional<double> spare_cpus = {};
  // Set where starting the workers took long, compared with their loading.
  struct Startup {
    std::size_t workers = 0;
    Nanos time = 0;
  };
  std::optional<Startup> slow_start = {};
};

struct GilWait : LostTime {
  const Frame* waits_at = nullptr;
  const Thread* holder = nullptr;
  Nanos held = 0;  // At the finding's place.
};

struct GarbageCollection : LostTime {
  const Thread* collector = nullptr;  // If one other thread did most of it.
};

struct Compilation : LostTime {
  std::optional<CompilePhaseTimes> phases = {};
  // At least so many from the finding's place. Zero if too few to be
  // recompiles.
  std::uint64_t recompiled_graphs = 0;
  // The function that the capture saw recompiled most. The finding's place may
  // then be its guard's line, and `caller` is what set the compiles off.
  std::optional<Recompiles> recompiles = {};
  const Frame* caller = nullptr;
};

struct FrequentSync : LostTime {
  std::uint64_t count = 0;
};

struct TinyKernels : LostTime {
  std::uint64_t count = 0;
  Nanos kernel_time = 0;  // Of them all.
  Nanos at_place = 0;     // The part of the lost time at the finding's place.
};

// The copies' own time is part of the lost time.
struct PageableUploads : LostTime {
  std::uint64_t count = 0;  // These two are of the finding's place.
  std::uint64_t bytes = 0;
};

// A GPU was idle while its host ran ordinary code.
struct SlowHostCode : LostTime {
  Phase in_pytorch = Phase::kOther;  // See Blame.
};

struct PhaseCost : LostTime {
  std::uint64_t turns = 0;  // At least.
  frameworks::Framework framework = frameworks::Framework::kNone;
};
struct Checkpoints : PhaseCost {};
struct Evaluations : PhaseCost {};

// The times that a thread stood still for one cause at one line.
struct Stall {
  struct Occurrence {
    Nanos start = 0;
    Nanos duration = 0;
    bool is_unfinished = false;  // The capture ended first.
  };

  const Thread* thread = nullptr;
  std::vector<Occurrence> occurrences = {};  // The longest first.
  Cause cause = Cause::kPython;
  const State* state = nullptr;
  const Frame* waits_at = nullptr;
  const Thread* holder = nullptr;  // Of the GIL.
  Nanos step = 0;                  // The usual one, if it is known.
  bool blocks_event_loop = false;
};

}  // namespace gpuprof::analysis
