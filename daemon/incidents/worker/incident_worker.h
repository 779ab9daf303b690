// What the recorder does with a job's text, or on an administrator's word, is
// done by a process without privileges. There is a new one for each task, so
// none sees two users' data.
#pragma once

#include <string>
#include <string_view>

#include "lib/os/clock.h"
#include "proto/control.pb.h"

namespace gpuprof::incidents {

// To be called first in main(). In a worker it never returns.
void enter_worker_if_asked(int argc, char** argv);

// In these, the worker becomes `user` if we are root and that is not empty.
// Each throws Error.

struct Analysis {
  bool is_confirmed = false;  // Some alarm in the capture is no false one.
  v1::Incident incident;      // Only its findings and changes are set.
};
Analysis analyse_in_worker(std::string_view capture, const std::string& user);

std::string export_otlp_in_worker(std::string_view capture,
                                  const std::string& user);

// By the shell. It and its children are killed once `timeout` has passed.
void run_in_worker(const std::string& command, std::string_view input,
                   const std::string& user, Nanos timeout);

}  // namespace gpuprof::incidents
