// What `gpuprof export -f chrome` adds to Kineto's conventions.
#pragma once

#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {

// For the categories of frames that Kineto has no word for.
bool is_own_category(std::string_view category);
profile::Frame own_frame(std::string_view category, std::string_view name);

// From "function (file:line)".
CallSite own_call_site(std::string_view label);

// Takes ranks, commands and names out of the tracks' titles, and puts each
// thread's sampled stacks and measured calls back together.
void restore_own_export(Trace& trace);

}  // namespace gpuprof::profile::traces
