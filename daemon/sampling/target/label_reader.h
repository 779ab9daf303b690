// Reads what processes and threads are called. That walks Python's
// dictionaries, and can take longer than a tick.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/sampling/batch.h"

namespace gpuprof::sampling {

struct ThreadName {
  pid_t tid = 0;
  Address pthread = 0;    // Zero for a thread that runs no Python.
  std::string name = {};  // Empty if none was found.
};

// The system's names of threads without Python take a file each, so they are
// read only if there is a `process`.
void read_thread_names(const cpython::Objects& objects, Address interpreter,
                       pid_t pid, const os::Process* process,
                       std::vector<ThreadName>& threads);

struct Labels {
  v1::Process process;  // The rank, the job and how it was launched.
  std::vector<ThreadName> threads;
  Nanos cost = 0;
};

// Empty of labels and names unless the process still runs `program`.
Labels read_labels(Program program, bool uses_cuda,
                   std::vector<ThreadName> threads);

// Calls read_labels() on a thread of its own, "labels". The object belongs to
// the sampling thread.
class LabelReader {
 public:
  std::future<Labels> read(Program program, bool uses_cuda,
                           std::vector<ThreadName> threads);

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::packaged_task<Labels()>> tasks_;
  std::jthread thread_;
};

}  // namespace gpuprof::sampling
