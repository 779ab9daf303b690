// The contents of gpuprofd.toml, as plain values.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/service/settings.h"
#include "lib/control/socket.h"

namespace gpuprof::server {

inline constexpr const char* kDefaultConfig = "/etc/gpuprof/gpuprofd.toml";

// A file that the configuration names.
struct NamedFile {
  std::string path;
  std::string place;  // "FILE:LINE", for errors.
};

struct Endpoint {
  std::string address;  // Empty: all of this host's.
  int port = 1779;
  std::string table = "tcp";  // That sets it, for errors.

  bool operator==(const Endpoint&) const = default;
};

struct TlsFiles {
  NamedFile ca;
  NamedFile certificate;
  NamedFile key;
};

struct TcpConfig {
  Endpoint endpoint;
  TlsFiles tls;
};

struct MetricsConfig {
  Endpoint endpoint = {"127.0.0.1", 1780, "metrics"};
  std::optional<TlsFiles> tls = {};  // Unless that is on loopback.
};

struct OtlpConfig {
  std::string url;
  std::string host = {};  // These three are its parts.
  int port = 0;
  std::string path = {};
  std::optional<TlsFiles> tls = {};  // Unless that host is loopback.
  Nanos interval = 60 * kSecond;
};

// What the holder of a certificate may do.
struct Rights {
  uid_t uid = 0;
  gid_t gid = 0;
  bool inject = false;
};

struct Config {
  std::string socket{control::kDefaultSocket};
  std::string state_directory = "/var/lib/gpuprofd";
  bool local_users_inject = true;
  service::Settings settings;
  std::optional<TcpConfig> tcp;
  std::optional<MetricsConfig> metrics;
  std::optional<OtlpConfig> otlp;
  std::map<std::string, Rights> clients;  // By their certificates' names.
};

// What the command line says, which wins over the file.
struct ConfigSource {
  std::optional<std::string> file;
  std::optional<std::string> socket;
  std::optional<std::string> state_directory;

  // The file that applies now, if any does.
  std::optional<std::string> find_file() const;
  // Throws an Error that names the file and the line.
  Config read() const;
};

}  // namespace gpuprof::server
