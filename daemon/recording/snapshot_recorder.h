#pragma once

#include <sys/types.h>

#include "lib/capture/chunk_builder.h"
#include "proto/agent.pb.h"

namespace gpuprof::recording {

// Puts together the snapshot that one agent sends in pieces, which are not
// trusted. It belongs to the recording thread.
class SnapshotRecorder {
 public:
  void add(const v1::AgentSnapshot& piece);

  // At the stream's end, adds the snapshot to the current chunk, or a notice of
  // why there is none. It adds nothing if no piece came.
  void finish(pid_t pid, std::uint32_t process,
              capture::ChunkBuilder& builder) const;

 private:
  bool is_valid() const;

  v1::AgentSnapshot whole_;
  std::size_t bytes_ = 0;
};

}  // namespace gpuprof::recording
