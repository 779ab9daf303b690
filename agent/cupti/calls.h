// CUPTI's callbacks around the CUDA calls that launch, copy, allocate and wait.
#pragma once

#include <functional>

#include "agent/cupti/abi.h"

namespace gpuprof::agent::cupti {

void on_callback(void* unused, std::uint32_t domain, std::uint32_t id,
                 const void* data) noexcept;

// One by one, since disabling a whole domain also disabled activities
// until 12.6.
void enable_callbacks(const Functions& functions, Subscriber subscriber,
                      bool on);

// Whether the calls go to the journal. Turning it on forgets the facts below.
void record_calls(bool on);

// What the callbacks have seen.
bool lacks_correlation_ids();
bool is_capturing_graph();
bool had_fatal_error();

// Has `errand` run by the next thread that leaves a call, unless a graph is
// being captured. Calls `pass_time` meanwhile, and returns false if `patience`
// runs out.
bool run_after_next_call(void (*errand)(), std::int64_t patience_ns,
                         const std::function<void()>& pass_time);

}  // namespace gpuprof::agent::cupti
