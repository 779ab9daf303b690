// One running capture. It is read on a thread of its own, so that a slow
// terminal causes no backlog. That thread and the caller's share the window
// under the mutex.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "cli/client/client.h"
#include "cli/top/recent_chunks.h"

namespace gpuprof::top {

class Feed {
 public:
  Feed(cli::Client& client, const v1::CaptureRequest& request, Nanos window);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  // Ends the capture early, from any thread. Returns false the second time.
  bool stop();
  bool was_stopped() const { return stopped_; }
  bool has_ended() const { return ended_; }

  // Waits until the targets have been found. False if it has ended before that.
  bool wait_for_start();

  // Waits until `time` has come and there is something that take() has not
  // returned. Once the capture has ended, says at once whether there is.
  bool wait_for_update(Nanos time);
  bool has_update();

  // The last seconds, with the notices of the whole capture.
  profile::Profile take(const profile::LoadOptions& options);

  // Stops the capture and waits for its end. Throws the Error that ended it.
  void finish();

  // Call it after finish().
  bool a_target_failed() const { return recent_.a_target_failed(); }

 private:
  void read(const v1::CaptureRequest& request);

  cli::Client& client_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> ended_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string id_;
  RecentChunks recent_;
  std::uint64_t chunks_taken_ = 0;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace gpuprof::top
