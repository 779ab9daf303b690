#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "proto/control.pb.h"

namespace gpuprof::incidents {

// Runs `on_incident`, one at a time, on a thread of its own, "notifier". So a
// slow command delays only other notifications. Any thread may call it.
class Notifier {
 public:
  Notifier() : thread_([this](const std::stop_token& stop) { run(stop); }) {}

  // The command becomes `user` if we are root.
  void notify(const v1::Incident& incident, std::string command,
              std::string user);

 private:
  struct Notification {
    std::string id;
    std::string json;
    std::string command;
    std::string user;
  };

  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<Notification> queue_;
  std::jthread thread_;
};

}  // namespace gpuprof::incidents
