#pragma once

#include <string>

#include "daemon/incidents/incident_keeper.h"
#include "daemon/server/monitoring/otlp_pusher.h"

namespace gpuprof::server {

// In Prometheus's text format. docs/monitoring.md lists them.
std::string metrics_text(const incidents::IncidentKeeper::Totals& totals,
                         std::uint64_t disk_bytes, OtlpPusher::Counts pushes);

}  // namespace gpuprof::server
