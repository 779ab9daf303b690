#include "tests/fakecuda/cupti/records.h"

#include <algorithm>
#include <vector>

#include "tests/fakecuda/cupti/clock.h"
#include "tests/fakecuda/cupti/library.h"

namespace fakecuda {
namespace {

// Calls `use` with the record as its own type. Returns its size, or zero if it
// is not one.
template <typename Use>
size_t visit(void* record, const Use& use) {
  const auto as = [&](auto* typed) {
    use(*typed);
    return sizeof *typed;
  };
  switch (static_cast<uint32_t>(static_cast<CUpti_Activity*>(record)->kind)) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return as(static_cast<KernelRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return as(static_cast<CopyRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return as(static_cast<PeerCopyRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return as(static_cast<MemsetRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return as(static_cast<MemoryRecord*>(record));
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return as(static_cast<DeviceRecord*>(record));
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
      return as(static_cast<CUpti_ActivityAPI*>(record));
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
      return as(static_cast<CUpti_ActivityExternalCorrelation*>(record));
    case UnknownRecord::kKind:
      return as(static_cast<UnknownRecord*>(record));
    default:
      return 0;
  }
}

size_t size_of(void* record) {
  return visit(record, [](const auto&) {});
}

void reverse(std::span<uint8_t> records) {
  std::vector<uint8_t> original(records.begin(), records.end());
  for (size_t at = 0; at < original.size();) {
    const size_t size = size_of(&original[at]);
    std::copy_n(&original[at], size, &records[records.size() - at - size]);
    at += size;
  }
}

}  // namespace

void finish_records(std::span<uint8_t> records) {
  const uint64_t present = now();
  const RecordClock clock;
  const auto convert = [&](auto& record) {
    if constexpr (requires { record.end; }) {
      const bool timed = record.end != 0 && record.end <= present;
      record.start = timed ? clock(record.start) : 0;
      record.end = timed ? clock(record.end) : 0;
    } else if constexpr (requires { record.timestamp; }) {
      record.timestamp = clock(record.timestamp);
    }
  };
  for (size_t at = 0; at < records.size();) {
    const size_t size = visit(&records[at], convert);
    if (size == 0) rule_broken("a buffer was overwritten while CUPTI held it");
    at += size;
  }
  if (faults().unordered) reverse(records);
}

}  // namespace fakecuda

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer,
                                       size_t validBufferSizeBytes,
                                       CUpti_Activity** record) {
  fakecuda::note_call(__func__);
  uint8_t* next = buffer;
  if (*record != nullptr) {
    next = reinterpret_cast<uint8_t*>(*record) + fakecuda::size_of(*record);
  }
  if (next >= buffer + validBufferSizeBytes) {
    return CUPTI_ERROR_MAX_LIMIT_REACHED;
  }
  if (fakecuda::size_of(next) == 0) return CUPTI_ERROR_INVALID_KIND;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}
