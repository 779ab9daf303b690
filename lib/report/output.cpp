#include "lib/report/output.h"

#include <zlib.h>

#include <array>

namespace gpuprof::report {
namespace {

constexpr std::size_t kBufferBytes = 1 << 16;

}  // namespace

class Output::Gzip {
 public:
  Gzip() {
    // The best of zlib's fast levels. The next ones take twice as long.
    constexpr int kLevel = 3;
    constexpr int kWithGzipHeader = 16;
    constexpr int kDefaultMemoryLevel = 8;
    if (deflateInit2(&stream_, kLevel, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                     kDefaultMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { deflateEnd(&stream_); }

  // After an end, a new member begins.
  std::string pack(std::string& bytes, bool is_end) {
    std::string packed;
    std::array<char, kBufferBytes> piece;
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = piece.size();
      deflate(&stream_, is_end ? Z_FINISH : Z_NO_FLUSH);
      packed.append(piece.data(), piece.size() - stream_.avail_out);
    } while (stream_.avail_out == 0);
    if (is_end) deflateReset(&stream_);
    return packed;
  }

 private:
  z_stream stream_{};
};

Output::Output(const std::string& path, Encoding encoding) : name_(path) {
  if (path.empty() || path == "-") {
    name_ = "the standard output";
  } else {
    file_ = std::make_unique<PendingFile>(path);
  }
  if (encoding == Encoding::kGzip) gzip_ = std::make_unique<Gzip>();
}

Output::Output(std::string* text) : text_(text) {}

Output::Output(Output&&) noexcept = default;
Output::~Output() = default;

void Output::write(std::string_view text) {
  buffer_ += text;
  if (buffer_.size() >= kBufferBytes) drain(false);
}

void Output::flush() {
  drain(true);
  if (file_) file_->publish();
}

void Output::drain(bool is_end) {
  if (gzip_) buffer_ = gzip_->pack(buffer_, is_end);
  if (text_ != nullptr) {
    *text_ += buffer_;
  } else if (!os::write_all(fd(), buffer_)) {
    if (errno == EPIPE) throw ClosedPipe();
    throw write_error(name_);
  }
  buffer_.clear();
}

}  // namespace gpuprof::report
