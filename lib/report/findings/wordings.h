// The words for each kind of finding.
#pragma once

#include "lib/analysis/findings/finding.h"
#include "lib/report/findings/findings.h"

namespace gpuprof::report {

// One for each kind of finding. wording_of() does not compile without it.
Wording wording(const analysis::Finding& finding,
                const analysis::FailedAllocation& failure);
Wording wording(const analysis::Finding& finding, const analysis::Leak& leak);
Wording wording(const analysis::Finding& finding,
                const analysis::ReferenceCycle& cycle);
Wording wording(const analysis::Finding& finding,
                const analysis::MemoryPeak& peak);
Wording wording(const analysis::Finding& finding,
                const analysis::CopyOnWrite& copying);
Wording wording(const analysis::Finding& finding,
                const analysis::CpuStarvation& starvation);
Wording wording(const analysis::Finding& finding,
                const analysis::Deadlock& deadlock);
Wording wording(const analysis::Finding& finding, const analysis::Hang& hang);
Wording wording(const analysis::Finding& finding,
                const analysis::Straggler& straggler);
Wording wording(const analysis::Finding& finding,
                const analysis::GpuHealth& health);
Wording wording(const analysis::Finding& finding,
                const analysis::Communication& details);
Wording wording(const analysis::Finding& finding,
                const analysis::DataLoaderWait& wait);
Wording wording(const analysis::Finding& finding,
                const analysis::GilWait& wait);
Wording wording(const analysis::Finding& finding,
                const analysis::GarbageCollection& collection);
Wording wording(const analysis::Finding& finding,
                const analysis::Compilation& compilation);
Wording wording(const analysis::Finding& finding,
                const analysis::EagerFallback& fallback);
Wording wording(const analysis::Finding& finding,
                const analysis::FrequentSync& sync);
Wording wording(const analysis::Finding& finding,
                const analysis::TinyKernels& kernels);
Wording wording(const analysis::Finding& finding,
                const analysis::SlowHostCode& code);
Wording wording(const analysis::Finding& finding,
                const analysis::PageableUploads& uploads);
Wording wording(const analysis::Finding& finding,
                const analysis::Checkpoints& checkpoints);
Wording wording(const analysis::Finding& finding,
                const analysis::Evaluations& evaluations);
Wording wording(const analysis::Finding& finding, const analysis::Stall& stall);
Wording wording(const analysis::Finding& finding,
                const analysis::Slowdown& slowdown);
Wording wording(const analysis::Finding& finding,
                const analysis::MemoryRunningOut& growth);
Wording wording(const analysis::Finding& finding, const analysis::Death& death);

}  // namespace gpuprof::report
