// Typed values from a TOML file. Every Error names the file and the line.
#pragma once

#include <toml++/toml.h>

#include <optional>
#include <string>
#include <vector>

#include "lib/os/clock.h"

namespace gpuprof::server {

toml::table parse_toml(const std::string& path);

// A getter returns nothing for a key that is absent. It belongs to the main
// thread.
class ConfigTable {
 public:
  using Key = std::string_view;

  // A table's name, which is empty at the top, and the keys that it may have.
  struct Shape {
    Key name;
    std::vector<Key> keys;
  };
  using Schema = std::vector<Shape>;

  // Refuses unknown keys. The arguments must outlive it and its parts.
  ConfigTable(const std::string& file, const Schema& schema,
              const toml::table& table, Key name = "");

  ConfigTable table(Key key) const;  // Empty if it is absent.
  std::vector<ConfigTable> tables(Key key) const;

  std::optional<bool> boolean(Key key) const;
  std::optional<int> integer(Key key, int least, int most) const;
  std::optional<std::string> text(Key key) const;
  std::vector<std::string> texts(Key key) const;
  // A string, or a number's digits.
  std::optional<std::string> name_or_id(Key key) const;
  // A relative one starts at the file's folder.
  std::optional<std::string> path(Key key, Key fallback = "") const;
  std::optional<std::uint64_t> bytes(Key key) const;
  std::optional<Nanos> duration(Key key) const;

  bool has(Key key) const { return table_.contains(key); }
  // "FILE:LINE" of the key or, without it, of the table.
  std::string place(Key key) const;
  // The cause continues the key's name: "is too long".
  [[noreturn]] void fail(Key key, std::string_view cause,
                         std::string fix) const;

 private:
  const toml::node* find(Key key, toml::node_type type,
                         std::string_view example) const;
  std::string advise_on_unknown(Key key) const;

  const std::string& file_;
  const Schema& schema_;
  const toml::table& table_;
  Key name_;
};

}  // namespace gpuprof::server
