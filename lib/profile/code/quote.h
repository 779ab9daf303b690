#pragma once

#include <string_view>

#include "lib/profile/profile.h"

namespace gpuprof::profile {

// The line of source at a place in `process` or in one of its DataLoader
// workers, without its indentation. Empty if it is unknown, or `place` is null.
// It is not yet printable. `process` must be one of the profile's own.
std::string_view quote(const Profile& profile, const Process& process,
                       const Frame* place);

}  // namespace gpuprof::profile
