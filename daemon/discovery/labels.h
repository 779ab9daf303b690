// Says what part a process plays in a job.
#pragma once

#include <map>
#include <string_view>

#include "lib/capture/roles.h"
#include "lib/cpython/objects.h"
#include "lib/cpython/stack_reader.h"
#include "lib/os/proc/process.h"
#include "proto/capture.pb.h"

namespace gpuprof::discovery {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment initial_environment(const os::Process& process);  // At its exec.
Environment current_environment(const os::Process& process,
                                const cpython::Objects& objects,
                                Address interpreter);

// Sets the rank and the job.
void label_from_environment(const os::Process& process,
                            const cpython::Objects& objects,
                            Address interpreter, v1::Process& record);

// Sets what it takes to start the process again. Besides the labels, this is
// all that is kept of its environment.
void describe_launch(const os::Process& process,
                     const cpython::Objects& objects, Address interpreter,
                     v1::Process& record);

// The role that a thread with this stack proves, or nothing.
std::string_view role_from_stack(const cpython::Stack& stack);

}  // namespace gpuprof::discovery
