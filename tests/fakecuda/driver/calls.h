// What surrounds every call to the driver or the runtime: initialisation, the
// correlation id and CUPTI's callbacks.
#pragma once

#include <cuda.h>
#include <cupti_driver_cbid.h>

#include <type_traits>

#include "tests/fakecuda/driver/tracing.h"

namespace fakecuda {

CUresult initialise();

// That of the call which this thread is in.
uint32_t current_correlation();

void begin_call(ApiCall& call);
void end_call(ApiCall& call);

// The runtime and the driver give the same numbers to all the errors that occur
// here.
template <typename Body>
int api_call(Domain domain, uint32_t id, const char* symbol, const Body& body) {
  if (const CUresult error = initialise()) return error;
  ApiCall call{.domain = domain, .id = id, .symbol = symbol};
  begin_call(call);
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
  } else {
    call.result = body();
  }
  end_call(call);
  return call.result;
}

template <typename Body>
CUresult driver_call(uint32_t id, const Body& body,
                     const char* symbol = nullptr) {
  return static_cast<CUresult>(api_call(Domain::kDriver, id, symbol, body));
}

}  // namespace fakecuda

#define DRIVER_ID(name) CUPTI_DRIVER_TRACE_CBID_##name
