#include "lib/profile/traces/json/event_parser.h"

#include <simdjson.h>

#include <bit>
#include <climits>
#include <numeric>

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/capture/rank_runs.h"
#include "lib/profile/traces/json/json_stream.h"
#include "lib/profile/traces/json/json_text.h"

// Values that are never asked for are never checked, which suits Kineto's: it
// writes `inf` for a bandwidth, and integers of any size among an operator's
// inputs.
namespace gpuprof::profile::traces {
namespace {

namespace json = simdjson::ondemand;

static_assert(JsonStream::kPadding >= simdjson::SIMDJSON_PADDING);

// Eight bytes at a time, which the padding allows.
std::size_t length_of_key(const char* key) {
  constexpr std::uint64_t kOnes = 0x0101'0101'0101'0101;
  for (std::size_t size = 0;; size += sizeof kOnes) {
    const std::uint64_t word =
        load<std::uint64_t>(reinterpret_cast<const std::byte*>(key + size)) ^
        (kOnes * '"');
    if (const std::uint64_t zeros = (word - kOnes) & ~word & (kOnes << 7)) {
      return size + std::countr_zero(zeros) / CHAR_BIT;
    }
  }
}

// Calls `read(key, value)` for each field, until it returns false.
template <typename Read>
void for_each_field(json::object object, Read read) {
  for (json::field field : object) {
    // No key that matters has an escape, so none is unescaped.
    const char* key = field.key().raw();
    if (!read({key, length_of_key(key)}, field.value())) return;
  }
}

// A string's contents or a number's spelling: writers differ in which they use.
std::string_view text_of(json::value& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') {
    token.remove_suffix(1);
  }
  if (token.starts_with('{') || token.starts_with('[')) return {};
  if (!token.starts_with('"')) return token;
  if (token.size() < 2 || token.find('\\') != token.npos) {
    return value.get_string();
  }
  return token.substr(1, token.size() - 2);
}

template <typename T>
std::optional<T> integer_of(json::value& value) {
  return parse_integer<T>(text_of(value));
}

bool is(json::value& value, json::json_type type) {
  json::json_type found{};
  return value.type().get(found) == simdjson::SUCCESS && found == type;
}

Dimensions dimensions_of(json::value& value) {
  Dimensions sizes = {};
  if (!is(value, json::json_type::array)) return sizes;
  std::size_t axis = 0;
  for (json::value size : value.get_array()) {
    if (axis == sizes.size()) continue;
    sizes[axis++] = integer_of<std::uint32_t>(size).value_or(0);
  }
  return sizes;
}

void read_argument(std::string_view key, json::value& value,
                   EventFields& event) {
  if (key == "correlation") {
    event.correlation = integer_of<std::uint64_t>(value).value_or(0);
  } else if (key == "device") {
    event.device = integer_of<std::uint32_t>(value);
  } else if (key == "stream") {
    event.stream = integer_of<std::uint32_t>(value);
  } else if (key == "graph id") {
    event.graph = integer_of<std::uint32_t>(value).value_or(0);
  } else if (key == "bytes") {
    event.bytes = integer_of<std::uint64_t>(value).value_or(0);
  } else if (key == "grid") {
    event.grid = dimensions_of(value);
  } else if (key == "block") {
    event.block = dimensions_of(value);
  } else if (key == "CallFrom") {
    event.call_from = text_of(value);
  } else if (key == "called from") {
    event.own_call_from = text_of(value);
  } else if (key == "sampled") {
    event.is_sampled = text_of(value) == "true";
  } else if (key == "name") {
    event.given_name = text_of(value);
  }
}

// Returns whether the event's other fields are wanted.
bool read_field(std::string_view key, json::value& value, EventFields& event) {
  if (key == "ph") {
    event.phase = text_of(value);
    return event.phase == "X" || event.phase == "M";
  }
  if (key == "cat") {
    event.category = text_of(value);
  } else if (key == "name") {
    event.name = text_of(value);
  } else if (key == "pid") {
    event.pid = text_of(value);
  } else if (key == "tid") {
    event.tid = text_of(value);
  } else if (key == "ts") {
    event.start = parse_microseconds(text_of(value));
  } else if (key == "dur") {
    event.duration = parse_microseconds(text_of(value));
  } else if (key == "args" && is(value, json::json_type::object)) {
    for_each_field(value, [&](std::string_view name, json::value& argument) {
      read_argument(name, argument, event);
      return true;
    });
  }
  return true;
}

// Flattened, so that comparing with a key takes no call.
[[gnu::flatten]] EventFields read_event(json::document& document) {
  EventFields event;
  for_each_field(document, [&](std::string_view key, json::value& value) {
    return read_field(key, value, event);
  });
  return event;
}

DistributedInfo::Group group_of(json::value& object) {
  DistributedInfo::Group group;
  std::size_t size = 0;
  for_each_field(object, [&](std::string_view key, json::value& value) {
    if (key == "pg_name") group.name = text_of(value);
    if (key == "pg_desc") group.description = text_of(value);
    if (key == "pg_size") size = integer_of<std::size_t>(value).value_or(0);
    if (key == "ranks" && is(value, json::json_type::array)) {
      for (json::value rank : value.get_array()) {
        group.ranks.push_back(integer_of<int>(rank).value_or(-1));
      }
    }
    return true;
  });
  // Some releases list no members for a group of all ranks.
  if (group.ranks.empty() && size <= capture::kMaxGroupSize) {
    group.ranks.resize(size);
    std::iota(group.ranks.begin(), group.ranks.end(), 0);
  }
  return group;
}

// The product of a tensor's sizes. Zero for any other input.
std::uint64_t elements_of(json::value& sizes) {
  if (!is(sizes, json::json_type::array)) return 0;
  std::uint64_t product = 1;
  for (json::value size : sizes.get_array()) {
    product *= integer_of<std::uint64_t>(size).value_or(0);
  }
  return product;
}

void read_collective_argument(std::string_view key, json::value& value,
                              CollectiveFields& fields) {
  if (key == "Collective name") {
    fields.name = text_of(value);
  } else if (key == "Process Group Name") {
    fields.group = text_of(value);
  } else if (key == "Process Group Description") {
    fields.group_description = text_of(value);
  } else if (key == "dtype") {
    fields.dtype = text_of(value);
  } else if (key == "In msg nelems") {
    fields.elements = integer_of<std::uint64_t>(value);
  } else if (key == "Out msg nelems") {
    fields.output_elements = integer_of<std::uint64_t>(value);
  } else if (key == "Seq") {
    fields.sequence = integer_of<std::uint32_t>(value).value_or(0);
  } else if (key == "Input Dims" && is(value, json::json_type::array)) {
    for (json::value sizes : value.get_array()) {
      fields.input_elements.push_back(elements_of(sizes));
    }
  } else if (key == "Input type" && is(value, json::json_type::array)) {
    for (json::value type : value.get_array()) {
      fields.input_types.emplace_back(text_of(type));
    }
  }
}

// The phase of a flow, if the event begins as Kineto begins one. They are over
// a third of all events, and so are spared the parser.
std::string_view phase_of_flow(std::string_view event) {
  std::size_t first = 1;
  while (first < event.size() &&
         (event[first] == ' ' || event[first] == '\n')) {
    ++first;
  }
  event.remove_prefix(first);
  if (event.starts_with(R"("ph": "f")")) return "f";
  return event.starts_with(R"("ph": "s")") ? "s" : "";
}

}  // namespace

class EventParser::Documents {
 public:
  // What `read` makes of the document, or nothing if it cannot be repaired.
  template <typename Read>
  auto parse(std::string_view text, Read read) {
    if (auto result = parse_once(text, read)) return result;
    mended_ = mended(text);
    const std::size_t size = mended_.size();
    mended_.append(JsonStream::kPadding, ' ');
    return parse_once({mended_.data(), size}, read);
  }

 private:
  template <typename Read>
  std::optional<std::invoke_result_t<Read, json::document&>> parse_once(
      std::string_view text, Read read) {
    try {
      json::document document =
          parser_.iterate(text, text.size() + JsonStream::kPadding);
      return read(document);
    } catch (const simdjson::simdjson_error&) {
      return std::nullopt;
    }
  }

  json::parser parser_;
  std::string mended_;
};

EventParser::EventParser() : documents_(std::make_unique<Documents>()) {}
EventParser::~EventParser() = default;

std::optional<EventFields> EventParser::event(std::string_view json) {
  if (!json.starts_with('{')) return std::nullopt;
  if (const std::string_view phase = phase_of_flow(json); !phase.empty()) {
    EventFields flow;
    flow.phase = phase;
    return flow;
  }
  return documents_->parse(json, read_event);
}

std::string EventParser::text(std::string_view json) {
  const auto read = [](json::document& document) {
    return std::string(document.get_string().value());
  };
  return documents_->parse(json, read).value_or("");
}

DistributedInfo EventParser::distributed_info(std::string_view json) {
  const auto read = [](json::document& document) {
    DistributedInfo info;
    for_each_field(document, [&](std::string_view key, json::value& value) {
      if (key == "rank") info.rank = integer_of<int>(value);
      if (key == "pg_config" && is(value, json::json_type::array)) {
        for (json::value group : value.get_array()) {
          if (is(group, json::json_type::object)) {
            info.groups.push_back(group_of(group));
          }
        }
      }
      return true;
    });
    if (info.rank.value_or(0) < 0) info.rank.reset();
    return info;
  };
  return documents_->parse(json, read).value_or(DistributedInfo());
}

CollectiveFields EventParser::collective(std::string_view json) {
  const auto read = [](json::document& document) {
    CollectiveFields fields;
    for_each_field(document["args"],
                   [&](std::string_view key, json::value& value) {
                     read_collective_argument(key, value, fields);
                     return true;
                   });
    return fields;
  };
  return documents_->parse(json, read).value_or(CollectiveFields());
}

std::map<std::uint32_t, std::string> EventParser::device_names(
    std::string_view device_properties) {
  using Names = std::map<std::uint32_t, std::string>;
  const auto read = [](json::document& document) {
    Names names;
    for (json::object device : document.get_array()) {
      // Early releases give no id.
      auto id = static_cast<std::uint32_t>(names.size());
      std::string name;
      for_each_field(device, [&](std::string_view key, json::value& value) {
        if (key == "id") id = integer_of<std::uint32_t>(value).value_or(id);
        if (key == "name") name = text_of(value);
        return true;
      });
      names[id] = name;
    }
    return names;
  };
  return documents_->parse(device_properties, read).value_or(Names());
}

}  // namespace gpuprof::profile::traces
