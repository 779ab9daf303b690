#pragma once

#include <string>

namespace gpuprof::control {

// Where the agent lies that belongs to this program. Throws Error if it is not
// there.
std::string agent_path();

}  // namespace gpuprof::control
