#include "daemon/symbols/local_symbolizer.h"

#include "daemon/symbols/elf/demangle.h"
#include "lib/base/text.h"
#include "lib/os/proc/process.h"

namespace gpuprof::symbols {
namespace {

bool is_libc(const Module& module) {
  const std::string_view name = base_name(module.path());
  return name.substr(0, name.find_first_of(".-")) == "libc";
}

}  // namespace

Unwinder& LocalSymbolizer::unwinder_of(const SharedCode& code) {
  const auto found = unwinders_.find(code);
  if (found != unwinders_.end()) return found->second;
  // Drop the unwinders whose code map nobody else uses any more.
  std::erase_if(unwinders_,
                [](const auto& entry) { return entry.first.use_count() <= 1; });
  return unwinders_.try_emplace(code, code).first->second;
}

std::optional<std::vector<NativeStack>> LocalSymbolizer::unwind(
    std::span<const UnwindJob> jobs) {
  std::vector<NativeStack> stacks;
  stacks.reserve(jobs.size());
  for (const UnwindJob& job : jobs) {
    stacks.push_back(unwinder_of(job.code).unwind(*job.stack, job.may_scan));
  }
  return stacks;
}

Symbol LocalSymbolizer::symbol_at(const SharedCode& code, Address pc) {
  Symbol symbol;
  const CodeRange* range = os::find_range(*code, pc);
  if (range != nullptr && range->module) {
    symbol.build_id = range->module->elf().build_id();
  }
  const auto bias = range == nullptr ? std::nullopt : range->bias();
  if (!bias) {
    symbol.locations.emplace_back();
    return symbol;
  }
  Module& module = *range->module;
  // libc is on every stack, and unpacking its DWARF takes longer than reading
  // all of PyTorch's symbols.
  symbol.locations = module.locate(pc - *bias, !is_libc(module));
  if (std::ranges::count(symbol.locations, "", &Location::function) > 0) {
    const auto function = unwinder_of(code).function_at(pc);
    symbol.function_start = function ? function->start - *bias : 0;
  }
  return symbol;
}

std::optional<std::vector<Symbol>> LocalSymbolizer::name(
    const SharedCode& code, std::span<const Address> addresses) {
  std::vector<Symbol> symbols;
  symbols.reserve(addresses.size());
  for (const Address pc : addresses) symbols.push_back(symbol_at(code, pc));
  return symbols;
}

std::optional<std::vector<std::string>> LocalSymbolizer::demangle(
    std::span<const std::string> names) {
  std::vector<std::string> plain(names.size());
  std::ranges::transform(names, plain.begin(), symbols::demangle);
  return plain;
}

}  // namespace gpuprof::symbols
