// The statements around a line of Python, as far as its stored text shows them.
#pragma once

#include <string_view>

#include "lib/frameworks/source/loops.h"
#include "lib/profile/profile.h"

namespace gpuprof::profile {

frameworks::EnclosingLoops enclosing_loops(const Profile& profile,
                                           std::string_view file, int line);

}  // namespace gpuprof::profile
