#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/profile/traces/json/input.h"

namespace gpuprof::profile::traces {

// Cuts JSON of any length into values, and holds little more than one of them.
// simdjson needs a whole, valid document in memory, which a trace of gigabytes,
// or one that was cut off, is not. Throws Error past the limits.
// It has cache lines of its own, since Elements lends it to another thread.
class alignas(128) JsonStream {
 public:
  // So many bytes may be read past the end of a value.
  static constexpr std::size_t kPadding = 64;

  explicit JsonStream(Input& input);

  // Whether these first bytes of a file may be those of an object or an array.
  static bool may_begin(std::string_view head);

  // The next character that is not white space, or nothing at the end.
  std::optional<char> peek();
  bool skip_if(char wanted);

  // The text of the next value, unchecked and valid until the next call, or
  // nothing if the input ends first. `depth` brackets are open around it.
  std::optional<std::string_view> value(int depth);

 private:
  bool refill();
  const char* end_of_value(int depth) const;
  void check_size(std::uint64_t text_bytes) const;

  Input& input_;
  std::vector<char> buffer_;
  const char* at_ = nullptr;
  const char* end_ = nullptr;  // Points at a zero.
  std::uint64_t bytes_read_ = 0;
};

}  // namespace gpuprof::profile::traces
