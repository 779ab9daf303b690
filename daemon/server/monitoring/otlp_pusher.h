#pragma once

#include <atomic>
#include <thread>

#include "daemon/server/policy.h"
#include "daemon/service/service.h"
#include "lib/capture/trimming/trim.h"

namespace gpuprof::server {

// Sends a profile of each recorded job at each interval, on a thread of its
// own, "otlp". It reads the rings, so a receiver can hold up nothing else. What
// that does not take is not sent again. Any thread may call it.
class OtlpPusher {
 public:
  struct Counts {
    std::uint64_t sent = 0;
    std::uint64_t lost = 0;
  };

  // The arguments must outlive it.
  OtlpPusher(service::Service& service, const CurrentPolicy& policy);

  Counts counts() const { return {sent_, lost_}; }

 private:
  void run(const std::stop_token& stop);
  void push(const Policy& policy, const OtlpConfig& config,
            capture::Window window, const std::stop_token& stop);

  service::Service& service_;
  const CurrentPolicy& policy_;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> lost_ = 0;
  bool is_failing_ = false;  // The thread's own.
  std::jthread thread_;
};

}  // namespace gpuprof::server
