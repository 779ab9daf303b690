#include "lib/report/viewer/tables/table.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <protozero/varint.hpp>
#include <utility>

#include "lib/base/text.h"

namespace gpuprof::report::viewer {
namespace {

constexpr std::size_t kBatchBytes = 1 << 16;

void end_stream(z_stream* stream) {
  ::deflateEnd(stream);
  delete stream;
}

}  // namespace

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < group.size(); ++i) {
      bits |= static_cast<unsigned char>(group[i]) << (16 - 8 * i);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      text += i <= group.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
    }
  }
  return text;
}

ColumnWriter::ColumnWriter(Output& output, std::string_view table,
                           std::string_view column, std::string_view type,
                           bool deltas)
    : output_(output), stream_(new z_stream{}, end_stream), deltas_(deltas) {
  // Times are close to noise, so higher levels gain little.
  if (deflateInit(stream_.get(), Z_BEST_SPEED) != Z_OK) throw std::bad_alloc();
  output_.print(
      R"(<script type="text/plain" data-table="{}" data-column="{}" data-type="{}"{}>)",
      table, column, type, deltas ? " data-deltas" : "");
}

void ColumnWriter::add_number(std::int64_t value) {
  auto bits = static_cast<std::uint64_t>(value);
  if (deltas_) bits -= std::exchange(previous_, bits);
  protozero::write_varint(
      std::back_inserter(plain_),
      protozero::encode_zigzag64(static_cast<std::int64_t>(bits)));
  if (plain_.size() >= kBatchBytes) compress(Z_NO_FLUSH);
}

void ColumnWriter::add_text(std::string_view text) {
  plain_ += printable(text);
  plain_ += '\n';
  if (plain_.size() >= kBatchBytes) compress(Z_NO_FLUSH);
}

void ColumnWriter::finish() {
  compress(Z_FINISH);
  output_.write(base64(deflated_));
  output_.write("</script>\n");
}

void ColumnWriter::compress(int flush) {
  stream_->next_in = reinterpret_cast<Bytef*>(plain_.data());
  stream_->avail_in = plain_.size();
  std::array<char, kBatchBytes> buffer;
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_->avail_out = buffer.size();
    ::deflate(stream_.get(), flush);
    deflated_.append(buffer.data(), buffer.size() - stream_->avail_out);
  } while (stream_->avail_out == 0);
  plain_.clear();

  // Base64 may be padded only at its end.
  const std::size_t whole = deflated_.size() / 3 * 3;
  output_.write(base64(std::string_view(deflated_).substr(0, whole)));
  deflated_.erase(0, whole);
}

}  // namespace gpuprof::report::viewer
