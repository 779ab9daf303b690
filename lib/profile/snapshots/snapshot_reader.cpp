#include <simdjson.h>

#include <algorithm>
#include <array>

#include "lib/profile/snapshots/limits.h"
#include "lib/profile/snapshots/pickle.h"
#include "lib/profile/snapshots/snapshot.h"
#include "lib/profile/snapshots/snapshot_builder.h"
#include "lib/profile/traces/json/json_stream.h"

namespace gpuprof::profile::snapshots {
namespace {

// JSON spells out every frame of every entry, and so runs to gigabytes. This
// holds one segment or entry at a time.
class JsonSnapshotReader {
 public:
  JsonSnapshotReader(traces::Input& input, Values& values,
                     SnapshotBuilder& builder)
      : path_(input.path()),
        stream_(input),
        values_(values),
        builder_(builder) {}

  void read();

 private:
  // Calls `read_one` at each item of the array or object that comes next.
  template <typename ReadOne>
  void for_each(char opening, char closing, ReadOne read_one) {
    expect(opening);
    for (bool is_first = true; !stream_.skip_if(closing); is_first = false) {
      if (!is_first) expect(',');
      read_one();
    }
  }
  void expect(char wanted);
  std::string_view next_text();
  Value next_value();
  Value convert(simdjson::dom::element element);
  void read_segments();
  void read_histories();

  const std::string& path_;
  traces::JsonStream stream_;
  simdjson::dom::parser parser_;
  Values& values_;
  SnapshotBuilder& builder_;
  bool has_segments_ = false;
};

void JsonSnapshotReader::expect(char wanted) {
  if (stream_.skip_if(wanted)) return;
  if (!stream_.peek()) throw incomplete(path_);
  throw no_snapshot(path_, fmt::format("its JSON lacks a '{}'", wanted));
}

std::string_view JsonSnapshotReader::next_text() {
  constexpr int kDeepestPart = 3;
  const auto text = stream_.value(kDeepestPart);
  if (!text) throw incomplete(path_);
  return *text;
}

// The stream has limited the depth.
// NOLINTNEXTLINE(misc-no-recursion)
Value JsonSnapshotReader::convert(simdjson::dom::element element) {
  using Type = simdjson::dom::element_type;
  const Type type = element.type();
  if (type == Type::STRING) {
    return values_.add_text(element.get_string().value_unsafe());
  }
  if (type == Type::INT64) {
    return values_.add_number(element.get_int64().value_unsafe());
  }
  if (type == Type::UINT64) {
    return values_.add_number(element.get_uint64().value_unsafe());
  }
  if (type == Type::BOOL) {
    return values_.add_number(element.get_bool().value_unsafe() ? 1 : 0);
  }
  if (type == Type::ARRAY) {
    const Value list = values_.add_container(Value::kList);
    const simdjson::dom::array items = element.get_array().value_unsafe();
    for (const simdjson::dom::element item : items) {
      values_.append(list, std::array{convert(item)});
    }
    return list;
  }
  if (type != Type::OBJECT) return {};
  const Value dict = values_.add_container(Value::kDict);
  const simdjson::dom::object fields = element.get_object().value_unsafe();
  for (const simdjson::dom::key_value_pair field : fields) {
    values_.append(
        dict, std::array{values_.add_text(field.key), convert(field.value)});
  }
  return dict;
}

// It lasts until the next call.
Value JsonSnapshotReader::next_value() {
  values_.clear();
  builder_.forget_values();
  const std::string_view text = next_text();
  simdjson::dom::element element;
  if (parser_.parse(text.data(), text.size(), /*realloc_if_needed=*/false)
          .get(element) != simdjson::SUCCESS) {
    throw no_snapshot(path_, "a part of it is not valid JSON");
  }
  return convert(element);
}

void JsonSnapshotReader::read_segments() {
  has_segments_ = true;
  for_each('[', ']', [&] { builder_.add_segment(next_value()); });
}

void JsonSnapshotReader::read_histories() {
  std::uint64_t device = 0;
  for_each('[', ']', [&] {
    for_each('[', ']', [&] { builder_.add_entry(device, next_value()); });
    ++device;
  });
}

void JsonSnapshotReader::read() {
  if (stream_.peek() == '[') return read_segments();
  for_each('{', '}', [&] {
    const std::string key(next_text());
    expect(':');
    if (key == "\"segments\"") return read_segments();
    if (key == "\"device_traces\"") return read_histories();
    // In pieces, since the annotations of a long job exceed one value's limit.
    if (stream_.peek() == '[') return for_each('[', ']', [&] { next_text(); });
    next_text();
  });
  if (!has_segments_) throw no_snapshot(path_, "it has no list of segments");
}

}  // namespace

bool may_begin_snapshot(std::string_view head) {
  const auto has_key = [head](std::string_view key) {
    return head.find(key) != head.npos;
  };
  // With sorted keys, the segments come last.
  constexpr std::array kOfSnapshots = {
      "\"segments\":", "\"device_traces\":", "\"segment_type\":"};
  constexpr std::array kOfTraces = {"\"traceEvents\"", "\"ph\""};
  return may_begin_pickle(head) || (traces::JsonStream::may_begin(head) &&
                                    std::ranges::none_of(kOfTraces, has_key) &&
                                    std::ranges::any_of(kOfSnapshots, has_key));
}

Snapshot read_snapshot(traces::Input& input, StackTree& stacks) {
  Values values;
  SnapshotBuilder builder(input.path(), values, stacks);
  if (may_begin_pickle(input.ahead())) {
    builder.add_whole(read_pickle(input, values));
  } else {
    JsonSnapshotReader(input, values, builder).read();
  }
  input.ahead();  // This reads gzip's checksum.
  if (input.end() == traces::Input::End::kDamaged) {
    throw incomplete(input.path());
  }
  return std::move(builder).take();
}

}  // namespace gpuprof::profile::snapshots
