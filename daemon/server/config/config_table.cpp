#include "daemon/server/config/config_table.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <span>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::server {
namespace {

using Type = toml::node_type;

struct Unit {
  const char* name;
  double size;
};

constexpr auto kByteUnits = std::to_array<Unit>({{"B", 1},
                                                 {"kB", 1e3},
                                                 {"MB", 1e6},
                                                 {"GB", 1e9},
                                                 {"TB", 1e12},
                                                 {"K", 0x1p10},
                                                 {"M", 0x1p20},
                                                 {"G", 0x1p30},
                                                 {"T", 0x1p40},
                                                 {"KiB", 0x1p10},
                                                 {"MiB", 0x1p20},
                                                 {"GiB", 0x1p30},
                                                 {"TiB", 0x1p40}});
constexpr auto kTimeUnits = std::to_array<Unit>(
    {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}});

// "1.5 GiB".
std::optional<double> parse_quantity(const std::string& text,
                                     std::span<const Unit> units,
                                     int compare(const char*, const char*)) {
  double number = 0;
  auto [rest, error] =
      std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  for (const std::string_view space : {" ", "\u00A0"}) {
    while (std::string_view(rest).starts_with(space)) rest += space.size();
  }
  for (const Unit& unit : units) {
    if (compare(rest, unit.name) == 0) return number * unit.size;
  }
  return std::nullopt;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced =
          diagonal + (std::tolower(letter) != to[i - 1]);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string_view describe(Type type) {
  switch (type) {
    case Type::table:
      return "a table";
    case Type::array:
      return "a list";
    case Type::string:
      return "a string";
    case Type::integer:
      return "a whole number";
    case Type::floating_point:
      return "a fraction";
    case Type::boolean:
      return "a boolean";
    default:
      return "a date or time";
  }
}

std::string place_in(const std::string& file,
                     const toml::source_region& source) {
  return fmt::format("{}:{}", file, std::max(source.begin.line, 1U));
}

}  // namespace

toml::table parse_toml(const std::string& path) {
  const auto text = os::read_file(path);
  if (!text) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot read {}: {}", path, errno_text(errno)),
                "pass --config a file that you can read");
  }
  try {
    return toml::parse(*text);
  } catch (const toml::parse_error& error) {
    throw Error(ErrorCode::kFailed,
                fmt::format("{}: {}", place_in(path, error.source()),
                            printable(error.description())),
                "write TOML, in UTF-8: key = \"text\", key = 12 or key = true, "
                "under a [table]");
  }
}

ConfigTable::ConfigTable(const std::string& file, const Schema& schema,
                         const toml::table& table, Key name)
    : file_(file), schema_(schema), table_(table), name_(name) {
  const auto& known = std::ranges::find(schema, name, &Shape::name)->keys;
  for (const auto& [key, value] : table) {
    if (std::ranges::count(known, key.str()) == 0) {
      fail(key.str(), "is not a setting", advise_on_unknown(key.str()));
    }
  }
}

std::string ConfigTable::advise_on_unknown(Key key) const {
  const auto& known = std::ranges::find(schema_, name_, &Shape::name)->keys;
  const auto distance = [key](Key other) { return edit_distance(key, other); };
  const Key nearest = std::ranges::min(known, {}, distance);
  if (distance(nearest) <= std::min<std::size_t>(2, key.size() / 2)) {
    return fmt::format("did you mean {}?", nearest);
  }
  std::vector<std::string> homes;
  for (const Shape& shape : schema_) {
    if (std::ranges::count(shape.keys, key) == 0) continue;
    homes.push_back(shape.name.empty()
                        ? "above the first table"
                        : fmt::format("into the table {}", shape.name));
  }
  return homes.empty() ? fmt::format("choose from {}", fmt::join(known, ", "))
                       : fmt::format("move it {}", fmt::join(homes, " or "));
}

std::string ConfigTable::place(Key key) const {
  return place_in(file_, (has(key) ? *table_.get(key) : table_).source());
}

void ConfigTable::fail(Key key, std::string_view cause, std::string fix) const {
  throw Error(ErrorCode::kFailed,
              printable(fmt::format("{}: {}{}{} {}", place(key), name_,
                                    name_.empty() ? "" : ".", key, cause)),
              std::move(fix));
}

const toml::node* ConfigTable::find(Key key, Type type,
                                    std::string_view example) const {
  const toml::node* node = table_.get(key);
  if (node && node->type() != type) {
    fail(key,
         fmt::format("must be {}, not {}", describe(type),
                     describe(node->type())),
         fmt::format("write {}", fmt::format(fmt::runtime(example), key)));
  }
  return node;
}

ConfigTable ConfigTable::table(Key key) const {
  static const toml::table kEmpty;
  const toml::node* node = find(key, Type::table, "[{}] on a line by itself");
  return {file_, schema_, node ? *node->as_table() : kEmpty, key};
}

std::vector<ConfigTable> ConfigTable::tables(Key key) const {
  std::vector<ConfigTable> found;
  const toml::node* node = find(key, Type::array, "[[{}]] above each one");
  if (!node) return found;
  for (const toml::node& item : *node->as_array()) {
    if (!item.is_table()) {
      fail(key, "must list tables",
           fmt::format("write [[{}]] above each one", key));
    }
    found.emplace_back(file_, schema_, *item.as_table(), key);
  }
  return found;
}

std::optional<bool> ConfigTable::boolean(Key key) const {
  const toml::node* node = find(key, Type::boolean, "true or false, unquoted");
  return node ? node->value<bool>() : std::nullopt;
}

std::optional<int> ConfigTable::integer(Key key, int least, int most) const {
  const toml::node* node = find(key, Type::integer, "digits only, unquoted");
  if (!node) return std::nullopt;
  const std::int64_t value = node->as_integer()->get();
  if (value < least || value > most) {
    fail(key, fmt::format("cannot be {}", value),
         fmt::format("choose from {} to {}", least, most));
  }
  return value;
}

std::optional<std::string> ConfigTable::text(Key key) const {
  const toml::node* node = find(key, Type::string, "{} = \"...\"");
  if (!node) return std::nullopt;
  const std::string& value = node->as_string()->get();
  if (value.empty()) fail(key, "is empty", "fill it in, or leave it out");
  if (value != printable(value)) {
    fail(key, "has a control character", "remove it");
  }
  return value;
}

std::vector<std::string> ConfigTable::texts(Key key) const {
  std::vector<std::string> found;
  const toml::node* node = find(key, Type::array, "{} = [\"...\"]");
  if (!node) return found;
  for (const toml::node& item : *node->as_array()) {
    if (!item.is_string()) fail(key, "must list strings", "put each in quotes");
    found.push_back(item.as_string()->get());
  }
  return found;
}

std::optional<std::string> ConfigTable::name_or_id(Key key) const {
  const auto id = table_[key].value_exact<std::int64_t>();
  return id ? std::to_string(*id) : text(key);
}

std::optional<std::string> ConfigTable::path(Key key, Key fallback) const {
  const std::string value = text(key).value_or(std::string(fallback));
  if (value.empty()) return std::nullopt;
  return std::filesystem::path(file_).parent_path() / value;
}

std::optional<std::uint64_t> ConfigTable::bytes(Key key) const {
  if (!has(key)) return std::nullopt;
  const auto size =
      parse_quantity(table_[key].value_or(""), kByteUnits, ::strcasecmp);
  if (!size || !(*size >= 1e3 && *size <= 0x1p50)) {
    fail(key, "must be a size from 1 kB to 1024 TiB, with its unit",
         fmt::format("write {} = \"500 MiB\", or \"4 GiB\"", key));
  }
  return static_cast<std::uint64_t>(*size);
}

std::optional<Nanos> ConfigTable::duration(Key key) const {
  if (!has(key)) return std::nullopt;
  // Units are case-sensitive, since "1M" is a month to systemd.
  const auto seconds =
      parse_quantity(table_[key].value_or(""), kTimeUnits, ::strcmp);
  if (!seconds || !(*seconds >= 1 && *seconds <= 36500.0 * 86400)) {
    fail(key, "must be a time from 1s to 36500d, with its unit",
         fmt::format("write {} = \"7d\"; the units are s, m, h and d", key));
  }
  return static_cast<Nanos>(*seconds * kSecond);
}

}  // namespace gpuprof::server
