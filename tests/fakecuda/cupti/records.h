// The layouts of activity records. A CUPTI always writes the newest that its
// release has.
#pragma once

#include <cupti.h>

#include <span>

namespace fakecuda {

#if CUPTI_API_VERSION >= 130500
using KernelRecord = CUpti_ActivityKernel13;
using CopyRecord = CUpti_ActivityMemcpy7;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP5;
using MemsetRecord = CUpti_ActivityMemset5;
using MemoryRecord = CUpti_ActivityMemory4;
using DeviceRecord = CUpti_ActivityDevice6;
#elif CUPTI_API_VERSION > 18
#if CUPTI_API_VERSION >= 130000
using KernelRecord = CUpti_ActivityKernel10;
#else
using KernelRecord = CUpti_ActivityKernel9;
#endif
using CopyRecord = CUpti_ActivityMemcpy6;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using MemsetRecord = CUpti_ActivityMemset4;
using MemoryRecord = CUpti_ActivityMemory4;
using DeviceRecord = CUpti_ActivityDevice5;
#else
using KernelRecord = CUpti_ActivityKernel8;
using CopyRecord = CUpti_ActivityMemcpy5;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using MemsetRecord = CUpti_ActivityMemset4;
using MemoryRecord = CUpti_ActivityMemory3;
using DeviceRecord = CUpti_ActivityDevice4;
#endif

// Of a kind that some later release might add.
struct UnknownRecord {
  static constexpr uint32_t kKind = 1000;
  uint32_t kind = kKind;
  uint32_t filler = ~0U;
  uint64_t more_filler = ~0ULL;
};

// Records are written on the devices' clock. This puts them on the client's,
// just before it gets them, and blanks the times of work that has not ended.
void finish_records(std::span<uint8_t> records);

}  // namespace fakecuda
