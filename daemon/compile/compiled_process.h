#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "daemon/compile/current_lines.h"
#include "daemon/compile/dynamo_state.h"
#include "daemon/compile/graph_index.h"

namespace gpuprof::compile {

// What torch.compile knows in one process, read from outside while the process
// runs. Each call does a bounded amount of work. For one thread at a time.
class CompiledProcess {
 public:
  explicit CompiledProcess(sampling::Program program)
      : job_(std::move(program)) {}

  // It keeps the last state if this reading fails.
  void read_state();
  const DynamoState& state() const { return state_; }

  // A generated file that the process runs.
  void ask_for(const std::string& path);
  bool has_open_questions() const { return !open_.empty(); }
  // Works on one such file, or on finding their graphs.
  void answer_next();
  // Null if unknown. An answer can be taken back by any later reading.
  const Origin* origin_of(const std::string& path, int line) const;

 private:
  sampling::JobObjects job_;
  DynamoState state_;
  GraphIndex index_;
  // By the name of a generated file.
  std::map<std::string, int> open_;  // How many searches have not found it.
  std::map<std::string, std::map<int, Origin>, std::less<>> origins_;
  std::size_t origin_count_ = 0;
};

}  // namespace gpuprof::compile
