// Converts between the symbolizer's types and proto/worker.proto. Every read_
// function returns what is within bounds, or throws WorkerError.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/symbols/symbolizer.h"
#include "daemon/symbols/worker/worker_error.h"
#include "proto/worker.pb.h"

namespace gpuprof::symbols::worker {

// All but the stack's bytes, which the caller sends as payload.
void write_stack_copy(const StackCopy& stack, wire::Unwind::Stack& message);
// Takes the bytes from the front of `payload`. Reuses the memory of `stack`.
void read_stack_copy(const wire::Unwind::Stack& message,
                     std::span<const std::byte>& payload, StackCopy& stack);

void add_stack(const NativeStack& stack, wire::Stacks& message);
// One for each of the jobs that were sent.
std::vector<NativeStack> read_stacks(const wire::Stacks& message,
                                     std::span<const UnwindJob> jobs);

void add_symbol(const Symbol& symbol, wire::Symbols& message);
std::vector<Symbol> read_symbols(const wire::Symbols& message,
                                 std::size_t count);

// A string that is too long is cut off.
void add_string(std::string_view text, wire::Strings& message);
std::vector<std::string> read_strings(const wire::Strings& message,
                                      std::size_t count);

std::vector<std::string> read_paths(const wire::Open& message);

// It becomes part of a URL and of a path, so only hexadecimal digits pass.
std::string read_build_id(std::string_view id);

}  // namespace gpuprof::symbols::worker
