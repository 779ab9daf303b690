// Copies the result of frameworks::kSnapshotScript out of Python's objects.
#pragma once

#include "agent/data/snapshot.h"

namespace gpuprof::agent::allocator {

// Looks up what read_snapshot() calls. False if Python lacks any of it.
bool bind_snapshot_reader();

// For a thread with the GIL. It runs no Python code, and so keeps the GIL.
// Returns a Snapshot that the caller owns, or null if memory has run out.
Snapshot* read_snapshot(void* result) noexcept;

}  // namespace gpuprof::agent::allocator
