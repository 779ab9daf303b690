#include "daemon/sampler/agent_presence.h"

#include "lib/base/text.h"
#include "lib/os/loaded_elf.h"

namespace gpuprof::sampler {

void AgentPresence::find_copies() {
  copies_.clear();
  for (const os::Mapping& mapping : process_.mappings()) {
    const std::string_view name = base_name(mapping.path);
    uses_cuda_ = uses_cuda_ || name.starts_with("libcuda.so");
    uses_pytorch_ = uses_pytorch_ || name.starts_with("libc10.so");
    if (mapping.offset != 0 || name.find("gpuprof_agent") == name.npos) {
      continue;
    }
    const auto elf = os::LoadedElf::read(memory_, mapping.start);
    const auto door =
        elf ? elf->find_export(control::kAgentDoorSymbol) : std::nullopt;
    const auto entry =
        elf ? elf->find_export(control::kAgentStartSymbol) : std::nullopt;
    if (door && entry) {
      copies_.push_back({*door, *entry});
    } else {
      library_kib_ = 0;  // It may be in the middle of being loaded.
    }
  }
}

void AgentPresence::refresh(const os::Status& status) {
  if (std::exchange(library_kib_, status.library_kib) != status.library_kib) {
    find_copies();
  }
  door_.reset();
  entry_ = 0;
  for (const Copy& copy : copies_) {
    const auto door = memory_.value<control::AgentDoor>(copy.door);
    if (is_ready() || !door || door->loaded != control::AgentDoor::kLoaded) {
      continue;
    }
    door_ = door;
    entry_ = copy.entry;
  }
}

}  // namespace gpuprof::sampler
