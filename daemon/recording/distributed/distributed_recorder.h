#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "daemon/sampling/job_objects.h"
#include "lib/capture/chunk_builder.h"

namespace gpuprof::recording {

// Adds to a capture what torch.distributed knows in its processes: their
// groups, and at the end their last collectives. It stops none of them. It
// belongs to the recording thread.
class DistributedRecorder {
 public:
  using InternStack = std::function<capture::StackId(
      std::uint32_t process, const std::vector<cpython::Frame>&)>;

  DistributedRecorder(capture::ChunkBuilder& builder, InternStack intern)
      : builder_(builder), intern_(std::move(intern)) {}

  void add_process(std::uint32_t process, const sampling::Program& program);
  void end_process(std::uint32_t process) { processes_.erase(process); }

  // Reads groups as an agent first tells of them, since the process may be gone
  // by the end.
  void note_events(std::uint32_t process, const v1::Events& events);
  // For each process, in the last chunk.
  void add_history(const v1::Process& record);
  // To be called when the builder is reset.
  void repeat_groups();

 private:
  struct Process {
    std::unique_ptr<sampling::JobObjects> job;
    std::set<std::string> names;
    v1::ProcessGroups groups;
    bool has_collectives = false;
  };

  void read_groups(std::uint32_t id, Process& process);

  capture::ChunkBuilder& builder_;
  InternStack intern_;
  std::map<std::uint32_t, Process> processes_;
  // No history is begun after this. Zero until the first.
  Nanos deadline_ = 0;
};

}  // namespace gpuprof::recording
