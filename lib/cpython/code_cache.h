#pragma once

#include <memory>
#include <unordered_map>

#include "lib/cpython/layout/line_table.h"
#include "lib/cpython/objects.h"
#include "lib/cpython/runtime.h"

namespace gpuprof::cpython {

// A code object, as it was when it was read. It never changes, so other threads
// may hold it.
struct Code {
  std::uint64_t serial = 0;  // Unique in this process, unlike the address.
  Address address = 0;
  std::string name;
  std::string qualified_name;
  std::string file;
  int first_line = 0;
  LineTable lines;
  bool truncated = false;   // A name or the line table was over its limit.
  bool wants_self = false;  // See CodeCache::read_self_of().

  // In bytes. Zero up to Python 3.10.
  std::uint64_t bytecode_size = 0;
  std::uint64_t first_traceable = 0;
  std::uint64_t frame_size = 0;

  // What verify() compares, to tell whether this code is still at `address`.
  std::vector<CopiedBytes> fingerprint;
};

using SharedCodes = std::vector<std::shared_ptr<const Code>>;

// Roughly how much memory it takes.
std::size_t footprint(const Code& code);

// The code objects of one target, by address. Recompiled code takes over the
// addresses of the old, so each entry is checked again in each round (one read
// of a stack) that uses it. For one thread at a time.
class CodeCache {
 public:
  CodeCache(os::Memory& memory, const Runtime& runtime,
            std::size_t max_bytes = 32 << 20)
      : objects_(memory, runtime.layout),
        minor_(runtime.version.minor),
        max_bytes_(max_bytes) {}

  // From now on, frames of the functions that this accepts have their `self`.
  using FunctionFilter = bool (*)(std::string_view file, std::string_view name);
  void read_self_of(FunctionFilter filter) { wants_self_ = filter; }

  // Starts a round. What get() returned before may be freed.
  void begin_round();

  // Null if no code object lies there. The result is provisional until
  // verify().
  const std::shared_ptr<const Code>& get(Address address);

  // A round of its own, for one frame that stands still.
  std::shared_ptr<const Code> get_verified(Address address);

  // The part of a code object that tells it from others at its address.
  // It starts at `code_first_line`, and includes co_version where there is one.
  static std::size_t identity_size(const Layout& layout) {
    return layout.code_lines + sizeof(Address) - layout.code_first_line;
  }
  // Says what that part was at the instant of the sample, before get() is
  // asked. Code that has taken the address since is then not mistaken for it.
  void identify(Address address, std::span<const std::byte> identity);

  // Checks what this round has used against the target, in one call. Returns
  // false if something was stale; get() then gives what is there now.
  [[nodiscard]] bool verify();

  // Shortens a stop: moves code that has passed many checks out of the next
  // verify() and into `deferred`, for keep_stale() to check afterwards.
  void defer_stable(SharedCodes& deferred);

  // For a read that only repeats the last one. Leaves the check of code that
  // has passed many, but for `leaf`, to the next read that is no repeat.
  void trust_stable(Address leaf);

  // Leaves in `codes` only those that are no longer at their addresses.
  void keep_stale(SharedCodes& codes);

  // Reads afresh, and keeps nothing.
  std::shared_ptr<const Code> read(Address address);

 private:
  struct Entry {
    std::shared_ptr<const Code> code;
    std::uint64_t round = 0;
    std::uint64_t confirmations = 0;
    bool was_reused = false;
    std::uint64_t identified_round = 0;
    std::span<const std::byte> identity = {};  // Valid in that round only.

    void forget_code() {
      code = nullptr;
      round = confirmations = 0;
      was_reused = true;
    }

    // Before 3.12, a late check cannot notice that other code had the address
    // in between. So a check is never put off for an address that has been
    // reused.
    bool is_stable() const {
      constexpr std::uint64_t kMinConfirmations = 16;
      return !was_reused && confirmations >= kMinConfirmations;
    }
  };

  // Of a fingerprint, during verify().
  struct Part {
    const CopiedBytes* expected = nullptr;
    Entry* entry = nullptr;
    std::size_t request = 0;
  };

  bool fits_identity(const Entry& entry) const;
  bool is_code_type(Address object, Address type);

  Objects objects_;
  int minor_;
  std::size_t max_bytes_;
  FunctionFilter wants_self_ = nullptr;
  Address code_type_ = 0;
  std::unordered_map<Address, Entry> entries_;
  std::size_t bytes_ = 0;
  std::uint64_t round_ = 1;
  std::vector<Entry*> unverified_;
  std::vector<Part> parts_;
  std::vector<os::ReadRequest> requests_;
  std::vector<std::byte> buffer_;
};

}  // namespace gpuprof::cpython
