// The evidence behind findings of lost time.
#pragma once

#include <array>
#include <optional>

#include "lib/analysis/evidence/stack_facts.h"

namespace gpuprof::analysis {

// Who lost a finding's time.
struct LostTime {
  std::optional<std::uint32_t> idle_gpu = {};  // Either this,
  const Thread* thread = nullptr;              // or this.
};

struct DataLoaderWait : LostTime {
  enum class Loading : std::uint8_t { kNotSeen, kInSameThread, kInWorkers };

  const Frame* waits_at = nullptr;
  Loading loading = Loading::kNotSeen;
  Nanos loading_time = 0;
  Nanos at_place = 0;  // The part of that at the finding's place.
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
};

struct FrequentSync : LostTime {
  std::uint64_t count = 0;
};

struct TinyKernels : LostTime {
  std::uint64_t count = 0;
  Nanos kernel_time = 0;  // Of them all.
  Nanos at_place = 0;     // The part of the lost time at the finding's place.
};

// A GPU was idle while its host ran ordinary code.
struct SlowHostCode : LostTime {};

}  // namespace gpuprof::analysis
