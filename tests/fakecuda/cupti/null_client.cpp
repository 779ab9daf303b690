// A client that does nothing, so that a benchmark can tell a profiler's cost
// from the stand-in's.
#include <mutex>
#include <string_view>
#include <vector>

#include "tests/fakecuda/cupti/library.h"

using namespace fakecuda;

namespace {

constexpr size_t kBufferBytes = 1 << 20;

struct Pool {
  std::mutex mutex;
  std::vector<uint8_t*> free;
};

void lend(uint8_t** buffer, size_t* size, size_t* max_records) {
  Pool& pool = immortal<Pool>();
  const std::lock_guard lock(pool.mutex);
  if (pool.free.empty()) pool.free.push_back(new uint8_t[kBufferBytes]);
  *buffer = pool.free.back();
  pool.free.pop_back();
  *size = kBufferBytes;
  *max_records = 0;
}

void take_back(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t) {
  Pool& pool = immortal<Pool>();
  const std::lock_guard lock(pool.mutex);
  pool.free.push_back(buffer);
}

void ignore(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}

}  // namespace

extern "C" void fakecuda_null_client() {
  CUpti_SubscriberHandle subscriber = nullptr;
  if (cuptiSubscribe(&subscriber, ignore, nullptr) != CUPTI_SUCCESS) return;
  for (const auto domain :
       {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    for (uint32_t id = 1; const char* name = callback_name(domain, id); ++id) {
      if (std::string_view(name).find("Launch") != std::string_view::npos) {
        cuptiEnableCallback(1, subscriber, domain, id);
      }
    }
  }
  cuptiActivityRegisterCallbacks(lend, take_back);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}
