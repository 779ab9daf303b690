// How code runs once torch.compile has compiled it, or has given up.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lib/analysis/evidence/blame.h"
#include "lib/analysis/findings/finding.h"

namespace gpuprof::analysis {

struct HostAndGpuTime {
  Nanos host = 0;  // Sampled, and summed over threads.
  Nanos gpu = 0;
};

// Of one process.
struct CompiledCode {
  struct Function {
    Recompiles recompiles;
    std::uint32_t compiles_in_capture = 0;  // At least.
    bool hit_limit = false;
    HostAndGpuTime eager = {};  // Only if it has hit the limit.
    std::uint64_t eager_samples = 0;
    const Thread* eager_thread = nullptr;  // The one with most of that time.
    Nanos in_eager_thread = 0;
  };
  struct GraphBreak {
    const Frame* place = nullptr;
    std::string_view reason;
    bool skips_function = false;
  };
  struct Kernel {
    std::string_view name;
    const Frame* line = nullptr;  // That is charged with it.
    std::vector<const Frame*> other_lines = {};
    HostAndGpuTime time = {};
  };

  std::size_t process = 0;
  HostAndGpuTime whole = {};      // On the host, of the thread sampled longest.
  HostAndGpuTime generated = {};  // In Inductor's code.
  HostAndGpuTime with_line = {};  // The part of that whose origin is known.
  std::vector<Function> functions = {};    // Most compiled first.
  std::vector<GraphBreak> breaks = {};     // The user's own first.
  std::vector<Kernel> fused_kernels = {};  // Largest first.
};

// For each process in view that has any of this.
std::vector<CompiledCode> compiled_code(const Evidence& evidence);

// Gives each finding of compilation its guard, and adds the findings of
// functions that now run eagerly.
void add_compile_findings(const Profile& profile,
                          std::span<const CompiledCode> compiled,
                          std::vector<Finding>& findings);

}  // namespace gpuprof::analysis
