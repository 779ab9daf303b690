#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "daemon/incidents/watch/ring_watch.h"
#include "daemon/service/recorder/job_finder.h"
#include "daemon/service/sessions/session.h"
#include "daemon/service/settings.h"
#include "daemon/store/rings/ring_writer.h"
#include "lib/capture/format.h"

namespace gpuprof::service {

// A Python process and those of its descendants that have the same user, as
// they are sampled into a ring. It sees no more than that user could. The
// object belongs to the HostRecorder's thread.
class RecordedJob {
 public:
  // Throws Error if the process cannot be sampled. If it `is_embedded` in the
  // user's own process, the kernel's checks of rights are enough.
  RecordedJob(const JobFinder::Found& found, const Settings& settings,
              store::Rings& rings, bool is_embedded);

  const JobFinder::Lineage& root() const { return root_; }
  const std::shared_ptr<incidents::RingWatch>& watch() const { return watch_; }
  bool covers(const JobFinder::Found& found);
  void stop() { session_->stop(); }
  bool has_ended() const { return has_ended_; }

 private:
  sampling::Options options_for(const Settings& settings, bool is_embedded);
  void record(std::string_view bytes);

  const JobFinder::Lineage root_;
  const std::string id_;
  const std::shared_ptr<incidents::RingWatch> watch_;
  // The recording thread's.
  store::RingWriter writer_;
  capture::ChunkDecoder decoder_;

  std::mutex mutex_;
  // The pids and starts of this stretch's processes, orphans among them.
  std::set<std::pair<pid_t, std::int64_t>> members_;
  std::atomic<bool> has_ended_ = false;
  std::optional<Session> session_;  // Last: its threads use all of the above.
};

}  // namespace gpuprof::service
