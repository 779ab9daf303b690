#pragma once

namespace gpuprof::agent {

bool was_preloaded();

// Names the agent in `variable`, unless that is set.
void offer_agent(const char* variable);

}  // namespace gpuprof::agent
