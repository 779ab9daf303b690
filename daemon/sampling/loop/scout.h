#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/loop/source_origins.h"
#include "daemon/sampling/target/target.h"

namespace gpuprof::sampling {

// Follows a capture's processes, and makes a target of each Python program.
// That takes milliseconds for each, so it has a thread of its own, "discovery".
// The object belongs to the sampling thread.
class Scout final : private discovery::ProcessTree::Observer {
 public:
  struct Finds {
    std::vector<std::unique_ptr<Target>> targets;  // They refer to the tree.
    decltype(Descriptions::source_origins) origins;
    notices::Notices notices;
    bool is_exhausted = false;  // There is no process, and none can come.
  };

  explicit Scout(CaptureContext& capture);

  // Attaches to the requested processes, on the caller's thread. Throws Error
  // if none can be sampled.
  void start();
  // After this, nothing more is found. Processes that were released are checked
  // once more.
  void finish();

  // What is new, if anything. Throws whatever has ended the thread.
  std::optional<Finds> take_finds();

  void note_birth();
  void note_role(pid_t pid, std::string role);
  // Once the process's target has been destroyed.
  void release(pid_t pid);

  // The tree may be used only with this locked. The thread holds it while it
  // works.
  std::mutex& tree_mutex() { return tree_mutex_; }
  const discovery::ProcessTree& tree() const { return tree_; }

 private:
  struct Messages {
    bool saw_birth = false;
    std::vector<std::pair<pid_t, std::string>> roles;
    std::vector<pid_t> released;
  };

  bool attach(const discovery::PythonProgram& program) override;
  void detach(pid_t pid) override;
  void run(const std::stop_token& stop);
  void apply(const Messages& messages);
  Nanos make_round(const Messages& messages);
  void publish();

  CaptureContext& capture_;

  std::mutex tree_mutex_;
  discovery::ProcessTree tree_;
  SourceOrigins origins_;
  Finds found_;  // Not yet published.
  Nanos next_discovery_ = 0;

  std::mutex mutex_;  // For the rest. Never held while the other is taken.
  std::condition_variable_any has_messages_;
  Messages messages_;
  Finds published_;
  std::exception_ptr failure_;
  std::atomic<bool> has_news_ = false;

  std::jthread thread_;
};

}  // namespace gpuprof::sampling
