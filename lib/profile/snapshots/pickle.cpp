#include "lib/profile/snapshots/pickle.h"

#include <fmt/core.h>

#include <string>
#include <vector>

#include "lib/base/text.h"
#include "lib/profile/snapshots/limits.h"

namespace gpuprof::profile::snapshots {
namespace {

constexpr int kOldestProtocol = 2;
constexpr int kNewestProtocol = 5;

// Under their names in Python's pickletools.
enum class Opcode : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kPersId = 'P',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kDict = 'd',
  kAppends = 'e',
  kBinGet = 'h',
  kInst = 'i',
  kLongBinGet = 'j',
  kList = 'l',
  kObj = 'o',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kExt1 = 0x82,
  kExt2 = 0x83,
  kExt4 = 0x84,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

class PickleReader {
 public:
  PickleReader(traces::Input& input, Values& values)
      : input_(input), values_(values) {}

  Value read();

 private:
  void execute(Opcode opcode);
  void check_size() const;
  [[noreturn]] void refuse_object(std::string_view name) const;
  [[noreturn]] void refuse_damage() const;

  std::uint8_t byte();
  std::uint64_t integer(int size);
  std::string_view bytes(std::uint64_t size);
  std::string line();

  void push(Value value) { stack_.push_back(value); }
  void push_number(std::uint64_t number) { push(values_.add_number(number)); }
  void push_text(int length_size) {
    push(values_.add_text(bytes(integer(length_size))));
  }
  void push_long(std::string_view little_endian);
  // These two give the place in the stack at which some items begin.
  std::size_t last(std::size_t count) const;
  std::size_t take_mark();
  void collect(Value::Kind kind, std::size_t first);
  void extend(Value::Kind kind, std::size_t first);
  void remember(std::uint64_t key);
  void recall(std::uint64_t key);

  traces::Input& input_;
  Values& values_;
  std::uint64_t position_ = 0;
  std::string bytes_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Value> memo_;
};

Value PickleReader::read() {
  for (auto opcode = Opcode{byte()}; opcode != Opcode::kStop;
       opcode = Opcode{byte()}) {
    execute(opcode);
    check_size();
  }
  return stack_[last(1)];
}

void PickleReader::execute(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case kProto:
      if (const int protocol = byte(); protocol > kNewestProtocol) {
        throw Error(ErrorCode::kUnsupported,
                    fmt::format("{} is a pickle of protocol {}, and gpuprof "
                                "reads {} to {}",
                                input_.path(), protocol, kOldestProtocol,
                                kNewestProtocol),
                    "write it with pickle.dump(snapshot, file, protocol=5)");
      }
      return;
    case kFrame:  // It only helps a reader to buffer.
      integer(8);
      return;
    case kMark:
      return marks_.push_back(stack_.size());
    case kPop:
      return stack_.resize(last(1));
    case kPopMark:
      return stack_.resize(take_mark());

    case kNone:
      return push({});
    case kNewTrue:
    case kNewFalse:
      return push_number(opcode == kNewTrue ? 1 : 0);
    case kBinInt1:
      return push_number(integer(1));
    case kBinInt2:
      return push_number(integer(2));
    case kBinInt:
      return push_long(bytes(4));
    case kLong1:
      return push_long(bytes(integer(1)));
    case kLong4:
      return push_long(bytes(integer(4)));
    case kBinFloat:
      integer(8);
      return push({});
    case kShortBinUnicode:
    case kShortBinString:
    case kShortBinBytes:
      return push_text(1);
    case kBinUnicode:
    case kBinString:
    case kBinBytes:
      return push_text(4);
    case kBinUnicode8:
    case kBinBytes8:
    case kByteArray8:
      return push_text(8);

    case kEmptyList:
    case kEmptyTuple:
    case kEmptySet:
      return push(values_.add_container(Value::kList));
    case kEmptyDict:
      return push(values_.add_container(Value::kDict));
    case kTuple1:
      return collect(Value::kList, last(1));
    case kTuple2:
      return collect(Value::kList, last(2));
    case kTuple3:
      return collect(Value::kList, last(3));
    case kTuple:
    case kList:
    case kFrozenSet:
      return collect(Value::kList, take_mark());
    case kDict:
      return collect(Value::kDict, take_mark());
    case kAppend:
      return extend(Value::kList, last(1));
    case kAppends:
    case kAddItems:
      return extend(Value::kList, take_mark());
    case kSetItem:
      return extend(Value::kDict, last(2));
    case kSetItems:
      return extend(Value::kDict, take_mark());

    case kMemoize:
      return remember(memo_.size());
    case kBinPut:
      return remember(integer(1));
    case kLongBinPut:
      return remember(integer(4));
    case kBinGet:
      return recall(integer(1));
    case kLongBinGet:
      return recall(integer(4));

    case kGlobal:
    case kInst: {
      const std::string module = line();
      refuse_object(module + "." + line());
    }
    case kStackGlobal: {
      const std::size_t first = last(2);
      refuse_object(fmt::format("{}.{}", values_.text(stack_[first]),
                                values_.text(stack_[first + 1])));
    }
    case kPersId:
    case kBinPersId:
    case kReduce:
    case kBuild:
    case kObj:
    case kNewObj:
    case kNewObjEx:
    case kExt1:
    case kExt2:
    case kExt4:
      refuse_object("an object");
    case kStop:
      break;
  }
  refuse_damage();
}

void PickleReader::check_size() const {
  const std::uint64_t used = values_.bytes() +
                             (stack_.size() + memo_.size()) * sizeof(Value) +
                             marks_.size() * sizeof(std::size_t);
  if (used > kMaxValuesBytes) {
    throw too_large(input_.path(),
                    fmt::format("the limit for its values in memory is {}",
                                bytes_text(kMaxValuesBytes)));
  }
  if (used > kValuesCheckedFrom && used > kMaxValuesExpansion * position_) {
    throw no_snapshot(input_.path(),
                      fmt::format("its values take more than the limit of {} "
                                  "times its size",
                                  kMaxValuesExpansion));
  }
}

void PickleReader::refuse_object(std::string_view name) const {
  constexpr std::size_t kLongestName = 100;
  throw Error(
      ErrorCode::kUnsupported,
      fmt::format("{} is a pickle that needs {}, and gpuprof runs no code "
                  "from a file",
                  input_.path(), printable(name.substr(0, kLongestName))),
      "name a file that torch.cuda.memory._dump_snapshot() wrote, or pickle "
      "the result of _snapshot() with nothing added but dicts, lists, strings "
      "and numbers");
}

void PickleReader::refuse_damage() const {
  throw Error(ErrorCode::kFailed,
              fmt::format("{} is damaged: it stops being a pickle at byte {}",
                          input_.path(), position_),
              "copy the file again, or dump the snapshot again");
}

std::uint8_t PickleReader::byte() {
  const int next = input_.sbumpc();
  if (next == traces::Input::traits_type::eof()) {
    throw incomplete(input_.path());
  }
  ++position_;
  return static_cast<std::uint8_t>(next);
}

std::uint64_t PickleReader::integer(int size) {
  std::uint64_t value = 0;
  for (int i = 0; i < size; ++i) value |= std::uint64_t{byte()} << 8 * i;
  return value;
}

// They last until the next call.
std::string_view PickleReader::bytes(std::uint64_t size) {
  if (size > kMaxStringBytes) {
    throw no_snapshot(input_.path(),
                      fmt::format("a string is longer than the limit of {}",
                                  bytes_text(kMaxStringBytes)));
  }
  bytes_.resize(size);
  const auto wanted = static_cast<std::streamsize>(size);
  if (input_.sgetn(bytes_.data(), wanted) != wanted) {
    throw incomplete(input_.path());
  }
  position_ += size;
  return bytes_;
}

std::string PickleReader::line() {
  constexpr std::size_t kLongestLine = 1000;
  std::string text;
  while (text.size() < kLongestLine) {
    const auto next = static_cast<char>(byte());
    if (next == '\n') break;
    text += next;
  }
  return text;
}

// A negative number wraps around. One that needs more than 64 bits is no
// number.
void PickleReader::push_long(std::string_view little_endian) {
  const bool is_negative =
      !little_endian.empty() && (little_endian.back() & 0x80) != 0;
  if (little_endian.find_first_not_of(is_negative ? '\xFF' : '\0', 8) !=
      little_endian.npos) {
    return push({});
  }
  std::uint64_t number = is_negative ? ~std::uint64_t{0} : 0;
  for (auto at = little_endian.rbegin(); at != little_endian.rend(); ++at) {
    number = number << 8 | static_cast<std::uint8_t>(*at);
  }
  push_number(number);
}

std::size_t PickleReader::last(std::size_t count) const {
  if (stack_.size() < (marks_.empty() ? 0 : marks_.back()) + count) {
    refuse_damage();
  }
  return stack_.size() - count;
}

std::size_t PickleReader::take_mark() {
  if (marks_.empty()) refuse_damage();
  const std::size_t first = marks_.back();
  marks_.pop_back();
  return first;
}

// Replaces the items from `first` on by a new container of them.
void PickleReader::collect(Value::Kind kind, std::size_t first) {
  stack_.insert(stack_.begin() + static_cast<std::ptrdiff_t>(first),
                values_.add_container(kind));
  extend(kind, first + 1);
}

// Moves the items from `first` on into the container before them.
void PickleReader::extend(Value::Kind kind, std::size_t first) {
  const std::size_t count = stack_.size() - first;
  const Value container = stack_[last(count + 1)];
  if (container.kind != kind || (kind == Value::kDict && count % 2 != 0)) {
    refuse_damage();
  }
  values_.append(container, std::span(stack_).last(count));
  stack_.resize(first);
}

void PickleReader::remember(std::uint64_t key) {
  // Writers count their keys up from 0 or 1, so a key cannot claim much room.
  if (key > memo_.size() + 1) refuse_damage();
  if (key >= memo_.size()) memo_.resize(key + 1);
  memo_[key] = stack_[last(1)];
}

void PickleReader::recall(std::uint64_t key) {
  if (key >= memo_.size()) refuse_damage();
  push(memo_[key]);
}

}  // namespace

bool may_begin_pickle(std::string_view head) {
  constexpr int kMostFutureProtocol = 9;
  return head.size() >= 2 && head[0] == static_cast<char>(Opcode::kProto) &&
         head[1] >= kOldestProtocol && head[1] <= kMostFutureProtocol;
}

Value read_pickle(traces::Input& input, Values& values) {
  return PickleReader(input, values).read();
}

}  // namespace gpuprof::profile::snapshots
