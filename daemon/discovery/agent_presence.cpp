#include "daemon/discovery/agent_presence.h"

#include "lib/base/text.h"
#include "lib/frameworks/names.h"
#include "lib/os/loaded_elf.h"

namespace gpuprof::discovery {

void AgentPresence::find_copies() {
  copies_.clear();
  for (const os::Mapping& mapping : process_.mappings()) {
    const std::string_view name = base_name(mapping.path);
    uses_cuda_ = uses_cuda_ || name.starts_with(frameworks::kCudaDriverLibrary);
    uses_pytorch_ = uses_pytorch_ || name.starts_with(frameworks::kC10Library);
    if (mapping.offset != 0 ||
        name.find(control::kAgentFileStem) == name.npos) {
      continue;
    }
    const auto elf = os::LoadedElf::read(memory_, mapping.start);
    const auto endpoint =
        elf ? elf->find_export(control::kAgentEndpointSymbol) : std::nullopt;
    const auto entry =
        elf ? elf->find_export(control::kAgentStartSymbol) : std::nullopt;
    if (endpoint && entry) {
      copies_.push_back({*endpoint, *entry});
    } else {
      library_kib_ = 0;  // It may be half loaded, so look again next time.
    }
  }
}

void AgentPresence::refresh(const os::Status& status) {
  if (std::exchange(library_kib_, status.library_kib) != status.library_kib) {
    find_copies();
  }
  endpoint_.reset();
  entry_ = 0;
  for (const Copy& copy : copies_) {
    const auto endpoint = memory_.value<control::AgentEndpoint>(copy.endpoint);
    if (is_ready() || !endpoint ||
        endpoint->loaded != control::AgentEndpoint::kLoaded) {
      continue;
    }
    endpoint_ = endpoint;
    entry_ = copy.entry;
  }
}

}  // namespace gpuprof::discovery
