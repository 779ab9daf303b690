// The tables of gpuprofd.toml that open a port or a connection. Each gives
// nothing if it is off, and throws Error.
#pragma once

#include "daemon/server/config/config.h"
#include "daemon/server/config/config_table.h"

namespace gpuprof::server {

std::optional<TcpConfig> read_tcp(const ConfigTable& table);
// With the certificates of `tcp`, whether or not that is enabled.
std::optional<MetricsConfig> read_metrics(const ConfigTable& table,
                                          const ConfigTable& tcp);
std::optional<OtlpConfig> read_otlp(const ConfigTable& table);

}  // namespace gpuprof::server
