#pragma once

#include <string>

#include "daemon/discovery/agent_presence.h"
#include "daemon/discovery/process_tree.h"
#include "daemon/sampling/batch.h"

namespace gpuprof::sampling {

// What a capture says about one process: its ids, command, rank and role. It
// belongs to the sampling thread.
class ProcessRecord {
 public:
  ProcessRecord(std::uint32_t id, const discovery::PythonProgram& program,
                const os::Status& status);

  const v1::Process& get() const { return record_; }

  void set_labels(const v1::Process& labels);
  void note_libraries(const discovery::AgentPresence& agent);
  void note_main_stack(const cpython::Stack& stack);
  // Returns whether that is news.
  bool note_child_with_rank() {
    return !std::exchange(has_child_with_rank_, true);
  }

  // Adds the record if it has changed since the last time.
  void report(Descriptions& descriptions);

 private:
  v1::Process record_;
  std::string reported_;  // Serialized.
  bool has_child_with_rank_ = false;
};

}  // namespace gpuprof::sampling
