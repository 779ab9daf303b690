// Which of a profile's Python code is the user's own.
#pragma once

#include <span>
#include <string>

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// Corrects `is_own` and the short paths of the frames. The user's code is what
// is not installed, and the package of each process's entry point. If `named`
// has packages or folders, it is those instead; one that matches no frame gets
// a notice.
void find_own_code(Profile& profile, std::span<const std::string> named);

}  // namespace gpuprof::profile
