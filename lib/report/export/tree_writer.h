// Streams nested lists and dicts, as a pickle or as JSON.
#pragma once

#include <functional>
#include <memory>

#include "lib/report/output.h"

namespace gpuprof::report {

class TreeWriter {
 public:
  using Body = std::function<void()>;

  virtual ~TreeWriter() = default;

  virtual void number(std::uint64_t value) = 0;
  virtual void boolean(bool value) = 0;
  virtual void text(std::string_view utf8) = 0;
  virtual void list(const Body& items) = 0;
  virtual void tuple(const Body& items) = 0;
  // `items` writes a key, then its value, and so on.
  virtual void dict(const Body& items) = 0;
  // `value` writes one value, the same each time for one `id`.
  virtual void shared(std::uint64_t id, const Body& value) = 0;
  virtual void finish() = 0;
};

// It uses only the opcodes that the unpickler of PyTorch's MemoryViz knows.
std::unique_ptr<TreeWriter> make_pickle_writer(Output& output);
std::unique_ptr<TreeWriter> make_json_writer(Output& output);

}  // namespace gpuprof::report
