#include "daemon/server/config/config.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>

#include "daemon/server/config/config_table.h"
#include "daemon/server/config/network_config.h"
#include "lib/base/text.h"

namespace gpuprof::server {
namespace {

constexpr int kMaxCaptures = 4096;

const ConfigTable::Schema kSchema = {
    {"",
     {"socket", "state_dir", "local", "store", "limits", "symbols", "recorder",
      "metrics", "otlp", "tcp", "client"}},
    {"local", {"inject"}},
    {"store", {"quota", "quota_per_user", "max_age"}},
    {"limits", {"captures", "captures_per_user"}},
    {"symbols", {"user", "debuginfod"}},
    {"recorder",
     {"enabled", "processes", "rate", "keep", "quota", "on_incident"}},
    {"metrics", {"enabled", "address", "port"}},
    {"otlp", {"endpoint", "interval", "ca", "certificate", "key"}},
    {"tcp", {"enabled", "address", "port", "ca", "certificate", "key"}},
    {"client", {"name", "user", "group", "inject"}},
};

template <typename T>
void set(T& setting, const std::optional<T>& value) {
  if (value) setting = *value;
}

// One entry of the user or group database. Its strings are not kept.
template <typename Entry, typename Id>
std::optional<Entry> look_up(int find(Id, Entry*, char*, std::size_t, Entry**),
                             std::type_identity_t<Id> id) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> strings(4096);
  while (find(id, &entry, strings.data(), strings.size(), &found) == ERANGE) {
    strings.resize(strings.size() * 2);
  }
  return found ? std::optional(entry) : std::nullopt;
}

void read_symbols(const ConfigTable& table,
                  symbols::SymbolizerSettings& symbolizer) {
  if (const auto user = table.text("user")) {
    const auto entry = look_up(::getpwnam_r, user->c_str());
    if (!entry || entry->pw_uid == 0) {
      table.fail("user",
                 fmt::format("is '{}', who {}", *user,
                             entry ? "has every privilege" : "does not exist"),
                 "name a user without privileges, such as nobody");
    }
    symbolizer.user = *user;
  }
  symbolizer.debuginfod_urls = table.texts("debuginfod");
  for (const std::string& url : symbolizer.debuginfod_urls) {
    const bool has_scheme = url.starts_with("http://") ||
                            url.starts_with("https://") ||
                            url.starts_with("file://");
    if (!has_scheme || url != printable(url) || split(url, " ").size() != 1) {
      table.fail("debuginfod", fmt::format("has '{}', which is no URL", url),
                 "list each server by itself, as \"https://HOST\"");
    }
  }
}

void read_recorder(const ConfigTable& table,
                   service::RecorderSettings& recorder) {
  constexpr int kMaxRate = 100;
  constexpr std::uint64_t kMinQuota = 256 << 10;
  set(recorder.enabled, table.boolean("enabled"));
  const std::string processes = table.text("processes").value_or("gpu");
  if (processes != "gpu" && processes != "python") {
    table.fail("processes", fmt::format("is '{}'", processes),
               "write \"gpu\" for the jobs that use one, or \"python\" for "
               "every Python");
  }
  recorder.every_python = processes == "python";
  set(recorder.rate_hz, table.integer("rate", 1, kMaxRate));
  set(recorder.on_incident, table.text("on_incident"));
  set(recorder.limits.keep, table.duration("keep"));
  set(recorder.limits.quota, table.bytes("quota"));
  if (recorder.limits.quota < kMinQuota) {
    table.fail("quota", "is too small to hold a job's first second",
               "write at least \"256 KiB\", such as \"2 GiB\"");
  }
}

service::Settings read_settings(const ConfigTable& top) {
  service::Settings settings;
  const ConfigTable store = top.table("store");
  set(settings.store.quota, store.bytes("quota"));
  set(settings.store.quota_per_user, store.bytes("quota_per_user"));
  set(settings.store.max_age, store.duration("max_age"));
  const ConfigTable limits = top.table("limits");
  set(settings.max_captures, limits.integer("captures", 1, kMaxCaptures));
  set(settings.max_captures_per_user,
      limits.integer("captures_per_user", 1, kMaxCaptures));
  read_symbols(top.table("symbols"), settings.symbolizer);
  read_recorder(top.table("recorder"), settings.recorder);
  return settings;
}

Rights read_rights(const ConfigTable& client) {
  const auto user = client.name_or_id("user");
  if (!user) {
    client.fail("user", "is missing",
                "add user = \"NAME\": whose processes this client may profile");
  }
  const auto uid = parse_integer<uid_t>(*user);
  const auto account =
      uid ? look_up(::getpwuid_r, *uid) : look_up(::getpwnam_r, user->c_str());
  if (!uid && !account) {
    client.fail("user", fmt::format("is '{}', who does not exist", *user),
                "name a user of this host, or give a uid");
  }
  Rights rights{.uid = uid ? *uid : account->pw_uid,
                .gid = account ? account->pw_gid : 0,
                .inject = client.boolean("inject").value_or(false)};

  const auto group = client.name_or_id("group");
  if (!group) {
    if (account) return rights;
    client.fail("user", fmt::format("is {}, which has no account", *user),
                "add group = GID, for the group that its jobs run in");
  }
  if (const auto gid = parse_integer<gid_t>(*group)) {
    rights.gid = *gid;
  } else if (const auto entry = look_up(::getgrnam_r, group->c_str())) {
    rights.gid = entry->gr_gid;
  } else {
    client.fail("group", fmt::format("is '{}', which does not exist", *group),
                "name a group of this host, or give a gid");
  }
  return rights;
}

Config read_file(const std::string& path) {
  const toml::table document = parse_toml(path);
  const ConfigTable top(path, kSchema, document);
  Config config;
  set(config.socket, top.path("socket"));
  if (config.socket.size() >= sizeof(sockaddr_un::sun_path)) {
    top.fail("socket", "is too long", "keep the path within 107 bytes");
  }
  set(config.state_directory, top.path("state_dir"));
  set(config.local_users_inject, top.table("local").boolean("inject"));
  config.settings = read_settings(top);
  config.tcp = read_tcp(top.table("tcp"));
  config.metrics = read_metrics(top.table("metrics"), top.table("tcp"));
  config.otlp = read_otlp(top.table("otlp"));
  for (const ConfigTable& client : top.tables("client")) {
    const auto name = client.text("name");
    if (!name) {
      client.fail("name", "is missing",
                  "add name = \"NAME\", as given to `gpuprof certs client`");
    }
    if (!config.clients.emplace(*name, read_rights(client)).second) {
      client.fail("name", fmt::format("is '{}' for the second time", *name),
                  "keep one of the two");
    }
  }
  return config;
}

}  // namespace

std::optional<std::string> ConfigSource::find_file() const {
  if (file) return file;
  if (::access(kDefaultConfig, F_OK) != 0) return std::nullopt;
  return kDefaultConfig;
}

Config ConfigSource::read() const {
  const auto path = find_file();
  Config config = path ? read_file(*path) : Config();
  set(config.socket, socket);
  set(config.state_directory, state_directory);
  return config;
}

}  // namespace gpuprof::server
