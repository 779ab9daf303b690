// The parts of the --json outputs that are about collectives.
#pragma once

#include "lib/analysis/collectives/collective_rows.h"
#include "lib/report/json/json_diagnosis.h"

namespace gpuprof::report {

Json rows_of(const analysis::CollectiveTable& table);
Json groups_of(const analysis::View& view, const analysis::Matching& matching);
Json collective_of(const analysis::OpenCollective& open);

}  // namespace gpuprof::report
