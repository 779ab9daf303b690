#pragma once

#include "proto/capture.pb.h"

namespace gpuprof::capture {

inline bool has_even_columns(const v1::Events& events) {
  const int size = events.type_size();
  return events.stack_size() == size && events.tid_size() == size &&
         events.start_delta_size() == size &&
         events.duration_ns_size() == size && events.id_delta_size() == size &&
         events.amount_size() == size;
}

}  // namespace gpuprof::capture
