// All that a capture does with the contents of a target's files.
#pragma once

#include "daemon/symbols/unwind/unwinder.h"
#include "lib/base/error.h"

namespace gpuprof::symbols {

using SharedCode = std::shared_ptr<const CodeMap>;

struct UnwindJob {
  SharedCode code;
  const StackCopy* stack = nullptr;
  bool may_scan = true;  // Scan the stack where code has no unwind entry.
};

// What lies at an address.
struct Symbol {
  std::string build_id;
  // In the module's own addresses. Zero unless a name is missing.
  Address function_start = 0;
  // The function, then each one inlined into it. Never empty.
  std::vector<Location> locations;

  // Roughly how much memory it takes.
  std::size_t bytes() const {
    std::size_t total = sizeof *this + build_id.size();
    for (const Location& location : locations) {
      total +=
          sizeof location + location.function.size() + location.file.size();
    }
    return total;
  }
};

// A call returns one result for each input. It returns nothing if the worker is
// lost, and so does every later call. Each may be a round trip to the worker,
// so pass many inputs at once. Create, use and destroy it on one thread.
class Symbolizer {
 public:
  virtual ~Symbolizer() = default;

  virtual std::optional<std::vector<NativeStack>> unwind(
      std::span<const UnwindJob> jobs) = 0;
  virtual std::optional<std::vector<Symbol>> name(
      const SharedCode& code, std::span<const Address> addresses) = 0;
  virtual std::optional<std::vector<std::string>> demangle(
      std::span<const std::string> names) = 0;

  // For use while a target waits. From now on a call that takes longer gives
  // nothing, and a lost worker is not replaced.
  virtual void set_timeout(Nanos /*limit*/) {}

  // What has gone wrong since the last time.
  virtual std::vector<Error> take_notices() { return {}; }
};

}  // namespace gpuprof::symbols
