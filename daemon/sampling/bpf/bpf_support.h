// Whether this process can sample with BPF, as far as that shows without
// loading a program.
#pragma once

#include <optional>
#include <string_view>

#include "lib/base/error.h"

namespace gpuprof::sampling {

std::optional<Error> why_no_bpf();

// From the `release` and the `version` that uname() gives.
std::optional<Error> why_kernel_is_unfit(std::string_view release,
                                         std::string_view version);

// For when the kernel has refused the program with the errno `error`.
Error bpf_refusal(int error);

}  // namespace gpuprof::sampling
