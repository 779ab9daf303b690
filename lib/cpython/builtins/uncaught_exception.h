// The exception that has ended a main program whose process lives on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/cpython/stack_reader.h"

namespace gpuprof::cpython {

struct UncaughtException {
  std::string type;
  std::string message;           // The start of its first line.
  std::vector<Frame> traceback;  // Outermost first.
};

// `main_stack` is that of the main thread now.
std::optional<UncaughtException> uncaught_exception(const Objects& objects,
                                                    CodeCache& codes,
                                                    Address interpreter,
                                                    const Stack& main_stack);

}  // namespace gpuprof::cpython
