// A snapshot as serialized AgentBatch messages of about a megabyte each.
#pragma once

#include <string>
#include <vector>

#include "agent/data/snapshot.h"

namespace gpuprof::agent {

// In the field `snapshot_piece`.
std::vector<std::string> encode_snapshot(const Snapshot& snapshot);

// In the field `snapshot`, which is all that gpuprofd 0.1.0 reads.
std::vector<std::string> encode_snapshot_as_json(const Snapshot& snapshot);

}  // namespace gpuprof::agent
