#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "cli/fleet/daemons.h"
#include "lib/capture/format.h"

namespace gpuprof::cli {

// Runs one streaming call on every daemon, and joins the answers into the bytes
// of one capture file. Hosts that failed become notices in it. In a fleet each
// call runs on a thread of its own, and one more watches for silent hosts.
class CaptureCollector {
 public:
  struct Hooks {
    // Never from two threads at once. If it throws, every call is ended.
    std::function<void(std::string_view)> on_data;
    // Once, with how long it is until the window opens.
    std::function<void(Nanos)> on_start = {};
  };

  CaptureCollector(Daemons& daemons, Hooks hooks);

  // `start` is on this host's wall clock. Without one, a fleet starts soon.
  void capture(const v1::CaptureRequest& request, std::optional<Nanos> start);
  void dump(const v1::DumpRequest& request);
  // The request's times count back from `asked`, on this host's monotonic
  // clock.
  void recall(const v1::RecallRequest& request, Nanos asked);
  // Each host sends those that it has, and this returns the others.
  std::vector<std::string> fetch(const std::vector<std::string>& ids);

  // From any thread. Each capture then runs to a clean end.
  void stop();

  // Empty for a daemon that has begun none.
  std::string id_of(const Daemons::Daemon& daemon);

 private:
  struct Stream {
    std::string id;
    capture::ChunkSplitter splitter;
    std::uint64_t received = 0;
    bool is_open = false;
    bool timed_out = false;
    Nanos silent_since = 0;  // Not before its window opens.
  };

  void run(Nanos wait,
           const std::function<void(Daemons::Daemon&, const Client::OnEvent&)>&
               call);
  void resume(Daemons::Daemon& daemon, const Client::OnEvent& on_event,
              const Error& loss);
  void receive(Daemons::Daemon& daemon, const v1::CaptureEvent& event,
               Nanos opens);
  void write_whole_chunks(Stream& stream);
  void write(std::string_view bytes);
  void cancel_silent();
  void write_notices(std::vector<v1::Notice> notices);

  Daemons& daemons_;
  Hooks hooks_;
  std::mutex output_mutex_;  // Guards writing. Lock it before `mutex_`.
  std::mutex mutex_;
  std::map<const Daemons::Daemon*, Stream> streams_;
  std::atomic<bool> stopping_ = false;
  Nanos last_watch_ = now();
  bool started_ = false;
  bool wrote_header_ = false;
  bool selects_targets_ = false;  // By a rule, which some hosts may not match.
  std::exception_ptr write_failure_;
};

}  // namespace gpuprof::cli
