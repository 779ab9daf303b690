#include "daemon/symbols/worker/message.h"

#include <protozero/varint.hpp>

namespace gpuprof::symbols::worker {

void throw_nonsense() { throw Broken("sent nonsense"); }

Message& Message::add(std::uint64_t number) {
  protozero::write_varint(std::back_inserter(body_), number);
  return *this;
}

Message& Message::add(std::string_view text) {
  add(text.size());
  body_ += text;
  return *this;
}

Message& Message::add(os::Fd file) {
  if (file) files_.push_back(std::move(file));
  return *this;
}

std::uint64_t Message::number(std::uint64_t most) {
  const char* at = body_.data() + read_;
  std::uint64_t value = 0;
  try {
    value = protozero::decode_varint(&at, body_.data() + body_.size());
  } catch (const protozero::exception&) {
    throw_nonsense();
  }
  if (value > most) throw_nonsense();
  read_ = at - body_.data();
  return value;
}

std::string_view Message::text(std::size_t longest) {
  const std::size_t size = number(longest);
  if (size > body_.size() - read_) throw_nonsense();
  return std::string_view(body_).substr(std::exchange(read_, read_ + size),
                                        size);
}

os::Fd Message::file() {
  return files_.empty() ? os::Fd() : std::move(files_.front());
}

}  // namespace gpuprof::symbols::worker
