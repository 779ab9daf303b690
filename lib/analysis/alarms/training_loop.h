#pragma once

#include "lib/analysis/evidence/blame.h"

namespace gpuprof::analysis {

// Whether the thread was, in `span`, outside the loop in which it last ran its
// model before. Also true if it was not seen to run one.
bool has_left_training_loop(const Evidence& evidence, std::uint32_t thread,
                            const Span& span);

}  // namespace gpuprof::analysis
