#include "agent/host/graph_nodes.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "lib/frameworks/memory_names.h"

namespace gpuprof::agent::host {

bool GraphNodes::is_node(Address block,
                         std::span<const AddressRange> libraries) {
  constexpr std::size_t kMaxTypes = 4096;
  const Address table = memory_.pointer(block);
  if (std::ranges::none_of(libraries, [table](const AddressRange& library) {
        return library.holds(table);
      })) {
    return false;
  }
  if (types_.size() == kMaxTypes) types_.clear();
  const auto [type, is_new] = types_.try_emplace(table);
  if (is_new) type->second = is_node_type(table);
  return type->second;
}

// In the Itanium C++ ABI, the word before a virtual table points to the
// std::type_info, whose second word points to the mangled name.
bool GraphNodes::is_node_type(Address virtual_table) {
  const Address type_info = memory_.pointer(virtual_table - sizeof(Address));
  std::array<char, 128> name{};
  memory_.read_some(memory_.pointer(type_info + sizeof(Address)),
                    std::as_writable_bytes(std::span(name)));
  return frameworks::is_autograd_node_type(
      {name.data(), ::strnlen(name.data(), name.size())});
}

}  // namespace gpuprof::agent::host
