#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/owners/process_owners.h"

namespace gpuprof::owners {

// Reads the owners of processes' memory on a thread of its own, which takes a
// twentieth of a CPU at most once each has been read. One other thread makes
// all the calls.
class OwnerMonitor {
 public:
  struct Results {
    std::vector<v1::Owners> records;
    notices::Notices notices;
  };

  OwnerMonitor();

  void add(std::unique_ptr<ProcessOwners> process);
  Results take_results();
  // Ends the thread. It first takes a last reading, for a second at most.
  void finish();

 private:
  struct Watched {
    std::unique_ptr<ProcessOwners> owners;
    Nanos next_reading = 0;
    Nanos next_record = 0;
  };

  void run(const std::stop_token& stop);
  Nanos visit(Watched& watched, const std::stop_token& stop);
  void publish(Watched& watched, bool is_last);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<std::unique_ptr<ProcessOwners>> added_;
  Results results_;

  std::vector<Watched> watched_;  // The thread's own, as is the next.
  Nanos stopped_ = 0;
  std::jthread thread_;  // Last, since its destructor waits.
};

}  // namespace gpuprof::owners
