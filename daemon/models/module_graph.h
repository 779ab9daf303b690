#pragma once

#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/models/module_index.h"

namespace gpuprof::models {

// A module as it was read, before it has a name.
struct ModuleNode {
  struct Child {
    std::string key;
    std::size_t node;
    cpython::Trail evidence;  // The entry of the parent's dict, and its key.
  };

  Address address = 0;
  std::string type_name = {};
  std::string class_name = {};  // As the user wrote it.
  std::string variable = {};    // The first that was seen to refer to it.
  bool has_parameters = false;
  std::vector<Child> children = {};
  std::optional<std::size_t> wrapped = {};  // Among `children`.
  cpython::CopiedBytes type = {};
  Evidence own = {};  // That it is alive, and has these children.
};

// Reads modules and all that they hold, one at a time.
class ModuleGraph {
 public:
  explicit ModuleGraph(const cpython::Objects& objects) : objects_(objects) {}

  // Reads the object, and queues its submodules. Null if it is no module. The
  // result is valid until the next call.
  ModuleNode* add(Address object);

  // Reads one queued submodule. Returns false if there was none.
  bool step();

  std::span<const ModuleNode> nodes() const { return nodes_; }

 private:
  struct Edge {
    std::size_t parent;
    cpython::Objects::Item item;
  };

  const cpython::Objects::Item* find(
      const std::vector<cpython::Objects::Item>& attributes,
      std::string_view name, Address& known_key) const;
  bool wraps(const ModuleNode& parent, std::string_view key) const;

  const cpython::Objects& objects_;
  std::vector<ModuleNode> nodes_;
  std::unordered_map<Address, std::size_t> by_address_;
  std::deque<Edge> edges_;
  // Python interns the names of attributes, so most modules share these keys.
  Address submodules_key_ = 0;
  Address parameters_key_ = 0;
};

}  // namespace gpuprof::models
