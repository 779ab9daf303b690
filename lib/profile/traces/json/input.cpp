#include "lib/profile/traces/json/input.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/profile/traces/limits.h"

namespace gpuprof::profile::traces {
namespace {

constexpr std::size_t kBlock = 256 << 10;
constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr int kGzipWrapper = 16;

Error unreadable(const std::string& path, int error) {
  return {ErrorCode::kFailed,
          fmt::format("cannot read {}: {}", path, errno_text(error)),
          "name a readable .gpuprof file or PyTorch trace"};
}

}  // namespace

Input::Input(std::string path)
    : path_(std::move(path)), file_(os::open_at(AT_FDCWD, path_)) {
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    throw unreadable(path_, errno);
  }
  if (S_ISREG(status.st_mode)) file_size_ = status.st_size;

  raw_.resize(kBlock);
  const std::size_t size = read_file(raw_);
  if (!std::string_view(raw_.data(), size).starts_with(kGzipMagic)) {
    setg(raw_.data(), raw_.data(), raw_.data() + size);
    return;
  }
  unpacked_.resize(kBlock);
  stream_.next_in = reinterpret_cast<Bytef*>(raw_.data());
  stream_.avail_in = size;
  if (inflateInit2(&stream_, MAX_WBITS + kGzipWrapper) != Z_OK) {
    throw std::bad_alloc();
  }
}

Input::~Input() {
  if (!unpacked_.empty()) inflateEnd(&stream_);
}

std::string_view Input::ahead() {
  sgetc();
  return {gptr(), egptr()};
}

Input::int_type Input::underflow() {
  const bool is_packed = !unpacked_.empty();
  std::vector<char>& block = is_packed ? unpacked_ : raw_;
  const std::size_t size = is_packed ? unpack(block) : read_file(block);
  setg(block.data(), block.data(), block.data() + size);
  return size == 0 ? traits_type::eof() : traits_type::to_int_type(block[0]);
}

std::size_t Input::read_file(std::span<char> into) {
  std::size_t size = 0;
  while (size < into.size()) {
    const ssize_t got = ::read(file_.get(), &into[size], into.size() - size);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) throw unreadable(path_, errno);
    if (got > 0) size += got;
  }
  return size;
}

std::size_t Input::unpack(std::span<char> into) {
  stream_.next_out = reinterpret_cast<Bytef*>(into.data());
  stream_.avail_out = into.size();
  while (stream_.avail_out > 0 && end_ == End::kWhole) {
    if (stream_.avail_in == 0) {
      stream_.next_in = reinterpret_cast<Bytef*>(raw_.data());
      stream_.avail_in = read_file(raw_);
    }
    const std::size_t offered = stream_.avail_in;
    // Tapes and some copying tools pad a file with zeros.
    if (!in_member_ && (offered == 0 || *stream_.next_in == 0)) break;
    const int result = inflate(&stream_, Z_NO_FLUSH);
    packed_bytes_ += offered - stream_.avail_in;
    in_member_ = result != Z_STREAM_END;
    if (result == Z_STREAM_END) {
      inflateReset(&stream_);
    } else if (result != Z_OK) {
      end_ = result == Z_BUF_ERROR ? End::kCut : End::kDamaged;
    }
  }
  const std::size_t size = into.size() - stream_.avail_out;
  unpacked_bytes_ += size;
  check_expansion();
  return size;
}

void Input::check_expansion() const {
  if (unpacked_bytes_ <= kExpansionCheckedFrom ||
      unpacked_bytes_ <= kMaxExpansion * packed_bytes_) {
    return;
  }
  throw Error(ErrorCode::kUnsupported,
              fmt::format("{} is too large: it unpacks to more than the limit "
                          "of {} times its size",
                          path_, kMaxExpansion),
              "if you trust the file, unpack it with gunzip first");
}

}  // namespace gpuprof::profile::traces
