#include "daemon/server/config/network_config.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <fmt/core.h>

#include "lib/base/owned.h"

namespace gpuprof::server {
namespace {

bool is_ip_address(const std::string& text) {
  in6_addr parsed{};
  return ::inet_pton(AF_INET, text.c_str(), &parsed) == 1 ||
         ::inet_pton(AF_INET6, text.c_str(), &parsed) == 1;
}

bool is_loopback(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  return (::inet_pton(AF_INET, host.c_str(), &four) == 1 &&
          ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
         (::inet_pton(AF_INET6, host.c_str(), &six) == 1 &&
          IN6_IS_ADDR_LOOPBACK(&six));
}

TlsFiles read_tls_files(const ConfigTable& table, const std::string& stem) {
  const auto file = [&](std::string_view key, const std::string& fallback) {
    return NamedFile{table.path(key, fallback).value_or(""), table.place(key)};
  };
  return {file("ca", "ca.crt"), file("certificate", stem + ".crt"),
          file("key", stem + ".key")};
}

Endpoint read_endpoint(const ConfigTable& table, Endpoint endpoint) {
  endpoint.port = table.integer("port", 0, 65535).value_or(endpoint.port);
  const auto address = table.text("address");
  if (address && !is_ip_address(*address)) {
    table.fail(
        "address", fmt::format("is '{}', which is no IP address", *address),
        fmt::format(
            "write one such as \"10.0.0.5\" or \"::1\", with no port, or "
            "leave it out for {}",
            endpoint.address.empty() ? "all of this host's"
                                     : endpoint.address));
  }
  endpoint.address = address.value_or(endpoint.address);
  return endpoint;
}

// Returns whether it asks for TLS.
bool split_url(const ConfigTable& table, OtlpConfig& otlp) {
  const Owned<evhttp_uri, evhttp_uri_free> url(
      evhttp_uri_parse(otlp.url.c_str()));
  const auto part = [&url](const char* get(const evhttp_uri*)) {
    const char* text = url ? get(url.get()) : nullptr;
    return std::string(text != nullptr ? text : "");
  };
  const std::string scheme = part(evhttp_uri_get_scheme);
  otlp.host = part(evhttp_uri_get_host);
  if ((scheme != "http" && scheme != "https") || otlp.host.empty() ||
      !part(evhttp_uri_get_userinfo).empty() ||
      !part(evhttp_uri_get_query).empty()) {
    table.fail("endpoint", "is no URL of a host",
               "write one such as \"http://127.0.0.1:4318\", with no password "
               "or query");
  }
  if (otlp.host.starts_with('[')) {
    otlp.host = otlp.host.substr(1, otlp.host.size() - 2);
  }
  otlp.port = evhttp_uri_get_port(url.get());
  if (otlp.port < 0) otlp.port = scheme == "https" ? 443 : 80;
  otlp.path = part(evhttp_uri_get_path);
  if (otlp.path.size() <= 1) otlp.path = "/v1development/profiles";
  return scheme == "https";
}

}  // namespace

std::optional<TcpConfig> read_tcp(const ConfigTable& table) {
  TcpConfig tcp{read_endpoint(table, {}), read_tls_files(table, "server")};
  if (!table.boolean("enabled").value_or(false)) return std::nullopt;
  return tcp;
}

std::optional<MetricsConfig> read_metrics(const ConfigTable& table,
                                          const ConfigTable& tcp) {
  MetricsConfig metrics;
  metrics.endpoint = read_endpoint(table, metrics.endpoint);
  if (!is_loopback(metrics.endpoint.address)) {
    metrics.tls = read_tls_files(tcp, "server");
  }
  if (!table.boolean("enabled").value_or(false)) return std::nullopt;
  return metrics;
}

std::optional<OtlpConfig> read_otlp(const ConfigTable& table) {
  OtlpConfig otlp{table.text("endpoint").value_or("")};
  otlp.interval = table.duration("interval").value_or(otlp.interval);
  if (otlp.interval < kSecond || otlp.interval > 600 * kSecond) {
    table.fail("interval", "is not from a second to ten minutes",
               "write one such as \"60s\"");
  }
  if (otlp.url.empty()) return std::nullopt;
  if (split_url(table, otlp)) {
    otlp.tls = read_tls_files(table, "otlp");
  } else if (otlp.host == "localhost") {
    otlp.host = "127.0.0.1";
  } else if (!is_loopback(otlp.host)) {
    table.fail(
        "endpoint",
        "would send every user's stacks to another host in the clear",
        "write https://, and give otlp.ca, otlp.certificate and otlp.key");
  }
  return otlp;
}

}  // namespace gpuprof::server
