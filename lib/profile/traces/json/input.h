#pragma once

#include <zlib.h>

#include <span>
#include <streambuf>
#include <string>
#include <vector>

#include "lib/os/file.h"

namespace gpuprof::profile::traces {

// The bytes of a file or a pipe, unpacked if they are gzip's. It never seeks.
// Reading throws Error on a failure, and for a file that expands too much.
class Input : public std::streambuf {
 public:
  explicit Input(std::string path);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input() override;

  const std::string& path() const { return path_; }

  // The next bytes, which stay unread. At first, a whole block if there is one.
  std::string_view ahead();

  // On disk, so perhaps packed. Zero for a pipe.
  std::uint64_t file_size() const { return file_size_; }

  // Why the bytes ended, once they have.
  enum class End { kWhole, kCut, kDamaged };
  End end() const { return end_; }

 protected:
  int_type underflow() override;

 private:
  std::size_t read_file(std::span<char> into);
  std::size_t unpack(std::span<char> into);
  void check_expansion() const;

  std::string path_;
  os::Fd file_;
  std::uint64_t file_size_ = 0;
  std::vector<char> raw_;
  std::vector<char> unpacked_;  // Empty unless the file is gzip's.
  z_stream stream_ = {};
  bool in_member_ = false;  // Files of gzip may be concatenated.
  std::uint64_t packed_bytes_ = 0;
  std::uint64_t unpacked_bytes_ = 0;
  End end_ = End::kWhole;
};

}  // namespace gpuprof::profile::traces
