// Analysis uses the names of the profile's model without their prefix.
#pragma once

#include "lib/profile/profile.h"

namespace gpuprof::analysis {

using namespace profile;

}  // namespace gpuprof::analysis
