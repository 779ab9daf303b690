// Pieces of sentences. Names from the job are in them as they are.
#pragma once

#include <string>
#include <string_view>

#include "lib/analysis/evidence/stack_facts.h"

namespace gpuprof::report {

// "augment (data.py:31)", or an operator's name.
std::string place_text(const profile::Frame& place);

// " in augment (data.py:31)", or nothing for null.
std::string in_place(const profile::Frame* place);

// "CPU memory", "GPU 0's memory".
std::string pool_text(const profile::MemoryPool& pool);

// "33%".
std::string share_text(double share);
std::string share_text(Nanos part, Nanos whole);

// "5.0 s", "41 ms", "3.2 µs".
std::string time_text(Nanos time);

// "data_loader", as in JSON.
std::string_view name_of(analysis::Cause cause);

// "waiting for the DataLoader".
std::string_view phrase_of(analysis::Cause cause);

// "Dynamo 40%, AOTAutograd 60%".
std::string phases_text(const analysis::CompilePhaseTimes& phases);

}  // namespace gpuprof::report
