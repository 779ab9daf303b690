#pragma once

#include <optional>
#include <string>

#include "daemon/notices/notice.h"
#include "proto/agent.pb.h"

namespace gpuprof::agents {

// Turns what an agent of gpuprof 0.1.0 sends into what today's does, so that no
// other part of the daemon knows of the difference: its notices have no codes,
// and its snapshot is JSON. Today's batches pass unchanged. There is one for
// each stream, on the thread that reads it.
class ReleasedAgentAdapter {
 public:
  // An agent is untrusted, so a snapshot that was not asked for is not read.
  ReleasedAgentAdapter(pid_t pid, bool wants_snapshot)
      : pid_(pid), wants_snapshot_(wants_snapshot) {}

  // Gives notices their codes, and takes out any piece of JSON.
  void adapt(v1::AgentBatch& batch);

  // At the stream's end. Both are empty if it had no JSON.
  struct Result {
    std::optional<v1::AgentBatch> snapshot = {};
    std::optional<notices::Notice> failure = {};
  };
  Result finish() const;

 private:
  pid_t pid_;
  bool wants_snapshot_;
  std::string json_;
};

}  // namespace gpuprof::agents
