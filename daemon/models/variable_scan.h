#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "daemon/models/module_graph.h"
#include "lib/cpython/interpreters.h"

namespace gpuprof::models {

// Looks for modules among the variables of a process's frames, the globals of
// their files, and what lies a few attributes or items beyond. A model's root
// is often never called as a module, so no stack of calls would show it.
class VariableScan {
 public:
  // It adds what it finds to `graph`. The arguments must outlive it.
  VariableScan(const cpython::Objects& objects, const cpython::Runtime& runtime,
               ModuleGraph& graph)
      : objects_(objects),
        runtime_(runtime),
        graph_(graph),
        codes_(objects.memory(), runtime) {}

  // Reads one thread or one object. Returns false if none was left.
  bool step();

  // Whether a thread moved too fast to show any frame, and so may hold a model.
  bool has_missed_a_thread() const { return has_missed_a_thread_; }

  // The instances of other classes that it has met.
  const std::vector<Address>& others() const { return others_; }

 private:
  struct Variable {
    Address value = 0;
    Address name = 0;  // A string, or null.
    int depth = 0;
    cpython::Shape shape = cpython::Shape::kOther;
  };

  void begin();
  void read_thread(const cpython::ThreadStateId& thread);
  void read_globals(Address dict);
  void read_object(const Variable& variable);
  void queue(std::vector<Variable> variables);
  void queue(const std::vector<cpython::Objects::Item>& items, int depth);

  const cpython::Objects& objects_;
  const cpython::Runtime& runtime_;
  ModuleGraph& graph_;
  cpython::CodeCache codes_;
  bool begun_ = false;
  bool has_missed_a_thread_ = false;
  std::deque<cpython::ThreadStateId> threads_;
  std::deque<Address> globals_;
  std::deque<Variable> variables_;  // The nearest first.
  std::unordered_set<Address> seen_;
  std::vector<Address> others_;
  std::unordered_map<Address, cpython::Shape> shapes_;  // By type.
};

}  // namespace gpuprof::models
