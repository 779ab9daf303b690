#include "daemon/symbols/elf/demangle.h"

// Otherwise libiberty declares a basename() that conflicts with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <csetjmp>
#include <optional>
#include <string_view>

#include "lib/base/text.h"

namespace gpuprof::symbols {
namespace {

struct Demangled {
  std::string text;
  std::jmp_buf too_long;
};

void append_demangled(const char* piece, std::size_t size, void* opaque) {
  auto& result = *static_cast<Demangled*>(opaque);
  result.text.append(piece, size);
  // A short name can expand exponentially. The demangler allocates nothing, so
  // it is safe to jump out of it.
  if (result.text.size() > kMaxNameBytes) std::longjmp(result.too_long, 1);
}

bool demangle_into(const std::string& name, Demangled& result) {
  if (setjmp(result.too_long) != 0) return true;
  // Without DMGL_PARAMS the result is the bare name. Without the limit it
  // accepts the long names of templates; kMaxNameBytes bounds its depth
  // instead.
  return ::cplus_demangle_v3_callback(name.c_str(),
                                      DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      append_demangled, &result) != 0;
}

// libiberty gives up on some of PyTorch's nested lambdas. The scopes that such
// a name starts with still say more than its mangled form.
std::string leading_scopes(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of("_ZNK"), name.size()));
  std::string scopes;
  while (true) {
    const std::size_t digits = name.find_first_not_of("0123456789");
    const auto length = parse_integer<std::size_t>(name.substr(0, digits));
    if (!length || digits == name.npos || *length > name.size() - digits) {
      return scopes;
    }
    scopes.append(name.substr(digits, *length)).append("::");
    name.remove_prefix(digits + *length);
  }
}

// Rust's demangler holds memory while it calls back, but only for a name that
// is not ASCII. So a jump out of it can leak no more than one name.
bool demangle_rust_into(const std::string& name, Demangled& result) {
  if (setjmp(result.too_long) != 0) return true;
  return ::rust_demangle_callback(name.c_str(), 0, append_demangled, &result) !=
         0;
}

// Rust's older scheme looks like C++'s, but ends in a hash, and has dots in its
// parts. So only what follows the hash can be a clone's suffix.
std::optional<std::string> demangle_rust(std::string_view name) {
  constexpr std::string_view kHashStart = "17h";
  constexpr std::size_t kHashBytes = kHashStart.size() + 16;
  std::size_t end = name.find('.');
  if (name.starts_with("_ZN")) {
    const std::size_t hash = name.rfind(kHashStart);
    if (hash == name.npos) return std::nullopt;
    end = hash + kHashBytes + 1;
  } else if (!name.starts_with("_R")) {
    return std::nullopt;
  }
  Demangled result;
  if (!demangle_rust_into(
          std::string(name.substr(0, std::min(end, kMaxNameBytes))), result)) {
    return std::nullopt;
  }
  return std::move(result.text);
}

}  // namespace

std::string demangle(const std::string& name) {
  if (auto rust = demangle_rust(name)) return std::move(*rust);
  // Compilers mark their clones with suffixes such as ".cold" and ".isra.0".
  const bool mangled = name.starts_with("_Z");
  std::string plain =
      name.substr(0, std::min(name.find('.', 1), kMaxNameBytes));
  if (!mangled) {
    for (const char* clone : {".cold", ".isra.", ".part.", ".constprop.",
                              ".lto_priv.", ".llvm.", ".localalias"}) {
      if (name.find(clone) != name.npos) return plain;
    }
    return name;
  }
  Demangled result;
  if (demangle_into(plain, result)) return result.text;
  const std::string scopes = leading_scopes(plain);
  return scopes.empty() ? name : scopes + "...";
}

}  // namespace gpuprof::symbols
