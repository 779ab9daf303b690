// The recorder's incidents, which outlast their analysis as v1::Incident.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "lib/analysis/diagnosis.h"
#include "proto/control.pb.h"

namespace gpuprof::report {

// Only the findings and the changes are set.
v1::Incident to_incident(const analysis::View& view,
                         const analysis::Diagnosis& diagnosis);

// "stall, then death of process 4242 in job 1234". These two are printable.
std::string incident_title(const v1::Incident& incident);
// Its findings and changes, in whole lines.
std::string incident_text(const v1::Incident& incident);

// The keys are a contract: add, but never rename or remove.
nlohmann::ordered_json incident_json(const v1::Incident& incident);

}  // namespace gpuprof::report
