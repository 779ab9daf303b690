#include "lib/profile/traces/json/json_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "lib/arch/byte_block.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/profile/traces/limits.h"

namespace gpuprof::profile::traces {
namespace {

constexpr std::size_t kScanBlock = 256 << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kWhiteSpace = " \t\r\n";

// Some characters, and the zero that ends the buffer.
class Stops {
 public:
  constexpr explicit Stops(std::string_view characters) {
    stops_[0] = true;
    for (const char c : characters) {
      stops_[static_cast<unsigned char>(c)] = true;
    }
  }

  const char* first_from(const char* at) const {
    for (;; at += kUnrolled) {
#pragma GCC unroll kUnrolled
      for (int i = 0; i < kUnrolled; ++i) {
        if (stops_[static_cast<unsigned char>(at[i])]) return at + i;
      }
    }
  }

 private:
  static constexpr int kUnrolled = 8;
  std::array<bool, 256> stops_ = {};
};

// JSON allows no line break in a string. Ending one there keeps a stray quote,
// which Kineto does not escape, from turning the rest of the file inside out.
constexpr Stops kInString("\"\\\n");
constexpr Stops kBetweenStrings("\"{}[]");
constexpr Stops kInScalar(",]} \t\r\n");

// These return the place after the end, or null if `end` comes first.

inline const char* end_of_string(const char* at, const char* end) {
  while ((at = kInString.first_from(at)) != end) {
    const char stop = *at++;
    if (stop == '"' || stop == '\n') return at;
    if (stop == '\\' && at != end) ++at;
  }
  return nullptr;
}

const char* end_of_scalar(const char* at, const char* end) {
  while ((at = kInScalar.first_from(at + 1)) != end) {
    if (*at != '\0') return at;
  }
  return nullptr;
}

struct Scan {
  const char* at;
  int depth;
  bool in_string = false;
};

// Goes on 16 bytes at a time, until the depth is `outside` again. It stops
// early at a block with an escape, a broken string or too many levels.
Scan skip_plain_blocks(Scan scan, const char* end, int outside) {
  constexpr int kBlockBytes = arch::ByteBlock::kSize;
  for (; end - scan.at >= kBlockBytes; scan.at += kBlockBytes) {
    const arch::ByteBlock block(scan.at);
    // Each quote flips all the bits from its own on.
    unsigned quoted =
        block.mask_of('"') ^ static_cast<unsigned>(scan.in_string);
    for (int shift = 1; shift < kBlockBytes; shift *= 2) {
      quoted ^= quoted << shift;
    }
    if ((block.mask_of('\\') | (block.mask_of('\n') & quoted)) != 0) break;

    const unsigned opening = block.mask_of('{') | block.mask_of('[');
    int depth = scan.depth;
    for (unsigned brackets =
             (opening | block.mask_of('}') | block.mask_of(']')) & ~quoted;
         brackets != 0; brackets &= brackets - 1) {
      const int place = std::countr_zero(brackets);
      depth += (opening >> place & 1) != 0 ? 1 : -1;
      if (depth == outside) return {scan.at + place + 1, depth};
      if (depth > kMaxNesting) return scan;
    }
    scan.depth = depth;
    scan.in_string = (quoted >> (kBlockBytes - 1) & 1) != 0;
  }
  return scan;
}

}  // namespace

JsonStream::JsonStream(Input& input) : input_(input) {
  check_size(input.file_size());
  refill();
  if (std::string_view(at_, end_).starts_with(kByteOrderMark)) {
    at_ += kByteOrderMark.size();
  }
}

bool JsonStream::may_begin(std::string_view head) {
  if (head.starts_with(kByteOrderMark)) {
    head.remove_prefix(kByteOrderMark.size());
  }
  const std::size_t first = head.find_first_not_of(kWhiteSpace);
  return first == head.npos ? !head.empty()
                            : head[first] == '{' || head[first] == '[';
}

void JsonStream::check_size(std::uint64_t text_bytes) const {
  if (text_bytes <= kMaxTextBytes) return;
  throw Error(ErrorCode::kUnsupported,
              fmt::format("{} is too large: the limit for a trace is {}",
                          input_.path(), bytes_text(kMaxTextBytes)),
              kRecordLess);
}

bool JsonStream::refill() {
  const std::size_t kept = end_ - at_;
  if (kept > kMaxValueBytes) {
    throw Error(ErrorCode::kUnsupported,
                fmt::format("{} is too large: the limit for one event or other "
                            "value is {}",
                            input_.path(), bytes_text(kMaxValueBytes)),
                "check that it is a trace that torch.profiler wrote");
  }
  if (kept > 0) std::memmove(buffer_.data(), at_, kept);
  // A long value is scanned again after each refill, so refills must grow to
  // keep the time linear.
  const std::size_t wanted =
      std::min(std::max(kScanBlock, kept), kMaxValueBytes + 1 - kept);
  buffer_.resize(std::max(buffer_.size(), kept + wanted + kPadding));
  const std::size_t got =
      input_.sgetn(&buffer_[kept], static_cast<std::streamsize>(wanted));
  buffer_[kept + got] = '\0';
  at_ = buffer_.data();
  end_ = at_ + kept + got;
  check_size(bytes_read_ += got);
  return got > 0;
}

std::optional<char> JsonStream::peek() {
  do {
    while (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t') ++at_;
    if (at_ != end_) return *at_;
  } while (refill());
  return std::nullopt;
}

bool JsonStream::skip_if(char wanted) {
  if (peek() != wanted) return false;
  ++at_;
  return true;
}

const char* JsonStream::end_of_value(int depth) const {
  if (*at_ == '"') return end_of_string(at_ + 1, end_);
  if (*at_ != '{' && *at_ != '[') return end_of_scalar(at_, end_);
  const int outside = depth;
  const Scan scan = skip_plain_blocks({at_, depth}, end_, outside);
  if (scan.at != at_ && scan.depth == outside) return scan.at;
  depth = scan.depth;
  const char* at = scan.in_string ? end_of_string(scan.at, end_) : scan.at;
  while (at != nullptr && (at = kBetweenStrings.first_from(at)) != end_) {
    const char stop = *at++;
    if (stop == '"') {
      at = end_of_string(at, end_);
    } else if (stop == '}' || stop == ']') {
      if (--depth == outside) return at;
    } else if (stop != '\0' && ++depth > kMaxNesting) {
      throw Error(ErrorCode::kUnsupported,
                  fmt::format("{} is nested too deeply: the limit is {} levels",
                              input_.path(), kMaxNesting),
                  "check that it is a trace that torch.profiler wrote");
    }
  }
  return nullptr;
}

std::optional<std::string_view> JsonStream::value(int depth) {
  if (!peek()) return std::nullopt;
  do {
    if (const char* end = end_of_value(depth)) {
      return std::string_view(std::exchange(at_, end), end);
    }
  } while (refill());
  at_ = end_;
  return std::nullopt;
}

}  // namespace gpuprof::profile::traces
