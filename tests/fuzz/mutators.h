// Ways to change an input that leave its outer form whole, so that the fuzzer's
// time goes to what lies behind a checksum or a library's parser.
#pragma once

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <span>

#include "tests/fuzz/target.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size,
                                        std::size_t max_size);

namespace gpuprof::fuzz {

// One of libFuzzer's own mutations.
void mutate_bytes(std::string& bytes);

// Patches: the input lists changes to bytes that the target has. That keeps it
// short, where those are a whole library.
struct Patch {
  std::uint16_t offset;
  std::uint8_t area;  // The target says what this chooses.
  char value;

  // The offset wraps around.
  void apply(std::span<char> bytes) const {
    if (!bytes.empty()) bytes[offset % bytes.size()] = value;
  }
};

std::vector<Patch> patches_in(std::string_view input);
Seeds patch_seeds();
void mutate_patches(std::string& input, Random& random);

// Messages: the input is a series of them, each after its length.

// Changes one field, at any depth.
void mutate_message(google::protobuf::Message& message, Random& random);

template <typename Message>
Message from_text(const std::string& text) {
  Message message;
  FUZZ_REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

template <typename Message>
std::vector<Message> messages_in(std::string_view input) {
  google::protobuf::io::ArrayInputStream stream(input.data(),
                                                static_cast<int>(input.size()));
  std::vector<Message> messages;
  for (Message message;
       google::protobuf::util::ParseDelimitedFromZeroCopyStream(
           &message, &stream, nullptr);
       message.Clear()) {
    messages.push_back(message);
  }
  return messages;
}

template <typename Message>
std::string input_of(const std::vector<Message>& messages) {
  std::string input;
  google::protobuf::io::StringOutputStream stream(&input);
  for (const Message& message : messages) {
    google::protobuf::util::SerializeDelimitedToZeroCopyStream(message,
                                                               &stream);
  }
  return input;
}

template <typename Message>
void mutate_messages(std::string& input, Random& random) {
  std::vector<Message> messages = messages_in<Message>(input);
  if (messages.empty()) messages.emplace_back();
  const auto any = [&] {
    return messages.begin() + random() % messages.size();
  };
  switch (random() % 20) {
    case 0:
      messages.erase(any());
      break;
    case 1:
      messages.push_back(Message(*any()));
      break;
    default:
      mutate_message(*any(), random);
  }
  input = input_of(messages);
}

}  // namespace gpuprof::fuzz
