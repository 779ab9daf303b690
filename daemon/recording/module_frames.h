#pragma once

#include <memory>
#include <span>
#include <unordered_map>

#include "daemon/models/name_checker.h"
#include "daemon/models/shared_index.h"
#include "lib/capture/chunk_builder.h"

namespace gpuprof::recording {

capture::FrameId module_frame(const models::ModuleName& module,
                              capture::ChunkBuilder& builder);

// Names the modules in one agent's stacks, of which the agent knows only the
// address and the class. An event gets a name only if the name held both before
// and after it. It belongs to the recording thread.
class AgentModules {
 public:
  // A module in the stacks of a batch of events.
  struct Use {
    Address address = 0;
    std::string_view class_name;
    Nanos earliest = 0;
  };

  explicit AgentModules(std::shared_ptr<models::SharedIndex> shared)
      : shared_(std::move(shared)),
        memory_(shared_->pid()),
        index_(shared_->index()),
        checker_(*index_) {}

  // Decides what name() gives for these. Returns whether that differs from
  // what it has given for any.
  bool decide(std::span<const Use> uses);

  models::ModuleName name(Address address, std::string_view class_name) const;

 private:
  std::shared_ptr<models::SharedIndex> shared_;
  // Whatever is read through it is only compared with the index.
  os::RemoteMemory memory_;
  std::shared_ptr<const models::ModuleIndex> index_;
  models::NameChecker checker_;
  std::unordered_map<Address, std::optional<models::ModuleId>> decided_;
};

}  // namespace gpuprof::recording
