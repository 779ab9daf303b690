// CUPTI's callbacks around the CUDA calls that launch, copy, allocate and wait.
// They run on the job's threads, and share only atomics with the rest.
#pragma once

#include "agent/cupti/abi.h"

namespace gpuprof::agent::cupti {

void on_callback(void* unused, std::uint32_t domain, std::uint32_t id,
                 const void* data) noexcept;

// One by one, since disabling a whole domain also disabled activities until
// 12.6.
void enable_callbacks(const Functions& functions, Subscriber subscriber,
                      bool on);

// Whether the calls go to the journal. Turning it on forgets the facts below.
void record_calls(bool on);

// What the callbacks have seen.
bool lacks_correlation_ids();
bool had_fatal_error();

// Whether the job has waited for its whole device, with one context and from
// the only thread that launches, not counting autograd's.
bool synchronizes_alone();

// Has `task` run by that thread as it next leaves such a wait, when the device
// is sure to be idle. Returns false if that does not come within `timeout_ns`,
// or before `keep_waiting` says no.
bool run_after_device_synchronize(void (*task)(), std::int64_t timeout_ns,
                                  bool (*keep_waiting)());

}  // namespace gpuprof::agent::cupti
