// Says what part a process plays in a job.
#pragma once

#include <string_view>

#include "lib/cpython/stack_reader.h"
#include "lib/os/process.h"
#include "proto/capture.pb.h"

namespace gpuprof::sampler {

inline constexpr std::string_view kLauncher = "launcher";
inline constexpr std::string_view kRank = "rank";
inline constexpr std::string_view kDataLoaderWorker = "DataLoader worker";

// Sets the rank and the job. Nothing else of the environment is kept.
void label_from_environment(const os::Process& process,
                            const cpython::Objects& objects,
                            Address interpreter, v1::Process& record);

// The role that a thread with this stack proves, or nothing.
std::string_view role_from_stack(const cpython::Stack& stack);

}  // namespace gpuprof::sampler
