#include "tests/fuzz/mutators.h"

#include <google/protobuf/reflection.h>

#include <array>
#include <cstring>
#include <limits>

#include "lib/base/text.h"

namespace gpuprof::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

template <typename Number>
Number mutated(Number value, Random& random) {
  using Limits = std::numeric_limits<Number>;
  if constexpr (std::is_same_v<Number, bool>) {
    return !value;
  } else if constexpr (std::is_floating_point_v<Number>) {
    return std::array<Number, 6>{0,
                                 -1,
                                 Limits::min(),
                                 Limits::max(),
                                 Limits::infinity(),
                                 Limits::quiet_NaN()}[random() % 6];
  } else {
    const auto bits = static_cast<std::uint64_t>(value);
    const auto most = static_cast<std::uint64_t>(Limits::max());
    const auto choices = std::to_array<std::uint64_t>(
        {0, 1, random() % 16, bits + 1, bits - 1, bits * 2, -bits, kSecond,
         std::uint64_t{1} << random() % 64, most / 2, most, most + 1, -most});
    return static_cast<Number>(choices[random() % choices.size()]);
  }
}

std::string mutated(std::string text, Random& /*random*/) {
  mutate_bytes(text);
  return text;
}

template <typename T>
void mutate_scalar(Message& message, const FieldDescriptor* field,
                   T (Reflection::*get)(const Message&, const FieldDescriptor*)
                       const,
                   void (Reflection::*set)(Message*, const FieldDescriptor*, T)
                       const,
                   Random& random) {
  const Reflection& reflection = *message.GetReflection();
  const auto changed = [&](const T& value) -> T {
    if constexpr (std::is_same_v<T, std::string>) {
      // Or Protobuf would refuse the whole message.
      if (field->type() == FieldDescriptor::TYPE_STRING) {
        return valid_utf8(mutated(value, random));
      }
    }
    return mutated(value, random);
  };
  if (!field->is_repeated()) {
    return (reflection.*set)(&message, field,
                             changed((reflection.*get)(message, field)));
  }
  const auto values = reflection.GetMutableRepeatedFieldRef<T>(&message, field);
  if (values.empty() || random() % 16 == 0) return values.Add(changed(T{}));
  const auto index = static_cast<int>(random() % values.size());
  values.Set(index, changed(values.Get(index)));
}

void mutate_child(Message& message, const FieldDescriptor* field,
                  Random& random) {
  const Reflection& reflection = *message.GetReflection();
  if (!field->is_repeated()) {
    return mutate_message(*reflection.MutableMessage(&message, field), random);
  }
  const int size = reflection.FieldSize(message, field);
  Message* child = size == 0 ? reflection.AddMessage(&message, field)
                             : reflection.MutableRepeatedMessage(
                                   &message, field, random() % size);
  if (size > 0 && random() % 8 == 0) {
    Message* copy = reflection.AddMessage(&message, field);
    copy->CopyFrom(*child);
    child = copy;
  }
  mutate_message(*child, random);
}

// Samples and events are stored as columns, which a reader refuses unless they
// are equally long. So this takes all of one length for a table, and repeats
// its rows or drops one.
void resize_columns(Message& message, int length, Random& random) {
  const Reflection& reflection = *message.GetReflection();
  const bool grows = random() % 2 == 0;
  const auto row = static_cast<int>(random() % length);
  const std::unique_ptr<Message> addition(message.New());
  addition->CopyFrom(message);
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (!field->is_repeated() ||
        reflection.FieldSize(message, field) != length) {
      reflection.ClearField(addition.get(), field);
    } else if (!grows) {
      reflection.SwapElements(&message, field, row, length - 1);
      reflection.RemoveLast(&message, field);
    }
  }
  if (grows) message.MergeFrom(*addition);
}

const FieldDescriptor* choose_field(const Message& message, Random& random) {
  std::vector<const FieldDescriptor*> present;
  message.GetReflection()->ListFields(message, &present);
  if (!present.empty() && random() % 4 != 0) {
    return present[random() % present.size()];
  }
  const auto& type = *message.GetDescriptor();
  return type.field(static_cast<int>(random() % type.field_count()));
}

}  // namespace

void mutate_bytes(std::string& bytes) {
  constexpr std::size_t kRoomToGrow = 64;
  const std::size_t size = bytes.size();
  bytes.resize(size + kRoomToGrow);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()),
                                size, bytes.size()));
}

std::vector<Patch> patches_in(std::string_view input) {
  std::vector<Patch> patches(input.size() / sizeof(Patch));
  input.copy(reinterpret_cast<char*>(patches.data()),
             patches.size() * sizeof(Patch));
  return patches;
}

Seeds patch_seeds() { return {"-"}; }  // Too short to hold a patch.

void mutate_patches(std::string& input, Random& random) {
  std::vector<Patch> patches = patches_in(input);
  if (!patches.empty() && random() % 3 == 0) return mutate_bytes(input);
  if (!patches.empty() && random() % 3 == 0) {
    patches.erase(patches.begin() + random() % patches.size());
  }
  // These two values break the most lengths and indices.
  const std::array<std::uint64_t, 4> values = {0, 0xFF, random(), random()};
  patches.push_back({static_cast<std::uint16_t>(random()),
                     static_cast<std::uint8_t>(random()),
                     static_cast<char>(values[random() % values.size()])});
  input.assign(reinterpret_cast<const char*>(patches.data()),
               patches.size() * sizeof(Patch));
}

void mutate_message(Message& message, Random& random) {
  if (message.GetDescriptor()->field_count() == 0) return;
  const Reflection& reflection = *message.GetReflection();
  const FieldDescriptor* field = choose_field(message, random);
  if (random() % 20 == 0) return reflection.ClearField(&message, field);
  if (field->is_repeated() && random() % 8 == 0) {
    const int length = reflection.FieldSize(message, field);
    if (length > 0) return resize_columns(message, length, random);
  }
  const auto scalar = [&](auto get, auto set) {
    mutate_scalar(message, field, get, set, random);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return scalar(&Reflection::GetInt32, &Reflection::SetInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return scalar(&Reflection::GetInt64, &Reflection::SetInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return scalar(&Reflection::GetUInt32, &Reflection::SetUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return scalar(&Reflection::GetUInt64, &Reflection::SetUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return scalar(&Reflection::GetDouble, &Reflection::SetDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return scalar(&Reflection::GetFloat, &Reflection::SetFloat);
    case FieldDescriptor::CPPTYPE_BOOL:
      return scalar(&Reflection::GetBool, &Reflection::SetBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return scalar(&Reflection::GetEnumValue, &Reflection::SetEnumValue);
    case FieldDescriptor::CPPTYPE_STRING:
      return scalar(&Reflection::GetString, &Reflection::SetString);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return mutate_child(message, field, random);
  }
}

}  // namespace gpuprof::fuzz
