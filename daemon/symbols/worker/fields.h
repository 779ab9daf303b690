// The symbolizer's questions and answers, as fields of messages. Whatever is
// read back is within bounds, or Broken is thrown.
#pragma once

#include "daemon/symbols/symbolizer.h"
#include "daemon/symbols/worker/message.h"

namespace gpuprof::symbols::worker {

void write(Message& message, const StackCopy& stack);
StackCopy read_stack_copy(Message& message);

void write(Message& message, const NativeStack& stack);
NativeStack read_stack(Message& message, const StackCopy& unwound_from);

void write(Message& message, const Symbol& symbol);
Symbol read_symbol(Message& message);

// One that is too long is cut off.
void write_name(Message& message, std::string_view name);
std::string read_name(Message& message);

std::string read_build_id(Message& message);

}  // namespace gpuprof::symbols::worker
