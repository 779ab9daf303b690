#pragma once

#include <string_view>

#include "lib/profile/profile.h"

namespace gpuprof::fuzz {

// As a command opens a file. Throws Error for one that it refuses.
profile::Profile open_as_file(std::string_view bytes);

std::uint64_t count_samples(const profile::Profile& profile);

// Checks what a profile promises, then analyses it and writes one of the
// outputs, by one of the metrics. The hash of `input` picks them.
void check_and_report(const profile::Profile& profile, std::string_view input);

}  // namespace gpuprof::fuzz
