#pragma once

#include <map>

#include "daemon/symbols/symbolizer.h"

namespace gpuprof::symbols {

// Does the work in this process, and always answers. As every Symbolizer, it
// belongs to one thread.
class LocalSymbolizer : public Symbolizer {
 public:
  std::optional<std::vector<NativeStack>> unwind(
      std::span<const UnwindJob> jobs) override;
  std::optional<std::vector<Symbol>> name(
      const SharedCode& code, std::span<const Address> addresses) override;
  std::optional<std::vector<std::string>> demangle(
      std::span<const std::string> names) override;

 private:
  Unwinder& unwinder_of(const SharedCode& code);
  Symbol symbol_at(const SharedCode& code, Address pc);

  std::map<std::weak_ptr<const CodeMap>, Unwinder, std::owner_less<>>
      unwinders_;
};

}  // namespace gpuprof::symbols
