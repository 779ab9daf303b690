// What the categories and names in a trace mean, across Kineto's releases.
#pragma once

#include "lib/profile/traces/json/event_parser.h"
#include "lib/profile/traces/trace.h"

namespace gpuprof::profile::traces {

std::optional<Category> host_category(const EventFields& event);
std::optional<profile::EventType::Kind> gpu_kind(const EventFields& event);

// Whether events of this category only repeat what others say, or describe the
// profiler, so that nothing is lost with them.
bool is_redundant(std::string_view category);

profile::Frame frame_of(Category category, std::string_view name);

// Of a call of CUDA or HIP.
profile::EventType::Kind call_kind(std::string_view name);

// From "file:line".
CallSite call_site_of(std::string_view text);

// "thread 12 (python)" becomes "python".
std::string_view plain_thread_name(std::string_view name);

// Old traces have it only as the thread "stream 7".
std::uint32_t stream_of(const EventFields& event);

}  // namespace gpuprof::profile::traces
