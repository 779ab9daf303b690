// The words for each kind of finding.
#pragma once

#include <string>

#include "lib/analysis/findings/finding.h"

namespace gpuprof::report {

// One for each kind of finding. text_of() does not compile without it.
std::string wording(const analysis::Finding& finding,
                    const analysis::FailedAllocation& failure);
std::string wording(const analysis::Finding& finding,
                    const analysis::Leak& leak);
std::string wording(const analysis::Finding& finding,
                    const analysis::ReferenceCycle& cycle);
std::string wording(const analysis::Finding& finding,
                    const analysis::MemoryPeak& peak);
std::string wording(const analysis::Finding& finding,
                    const analysis::Hang& hang);
std::string wording(const analysis::Finding& finding,
                    const analysis::Straggler& straggler);
std::string wording(const analysis::Finding& finding,
                    const analysis::DataLoaderWait& wait);
std::string wording(const analysis::Finding& finding,
                    const analysis::GilWait& wait);
std::string wording(const analysis::Finding& finding,
                    const analysis::GarbageCollection& collection);
std::string wording(const analysis::Finding& finding,
                    const analysis::Compilation& compilation);
std::string wording(const analysis::Finding& finding,
                    const analysis::FrequentSync& sync);
std::string wording(const analysis::Finding& finding,
                    const analysis::TinyKernels& kernels);
std::string wording(const analysis::Finding& finding,
                    const analysis::SlowHostCode& code);

}  // namespace gpuprof::report
