#include "agent/cupti/records.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "agent/journal/journal.h"
#include "lib/capture/pools.h"

namespace gpuprof::agent::cupti {
namespace {

// One unfinished kernel holds back its whole buffer, so take the least advised.
constexpr std::size_t kBufferBytes = 1 << 20;
constexpr std::size_t kRecordsAtOnce = 64;

// By their numbers in CUPTI, as Kineto spells them.
constexpr std::array kDirections = {"",     "HtoD", "DtoH", "HtoA",
                                    "AtoH", "AtoA", "AtoD", "DtoA",
                                    "DtoD", "HtoH", "PtoP"};
constexpr std::array kMemoryKinds = {
    "Unknown", "Pageable", "Pinned",        "Device",
    "Array",   "Managed",  "Device Static", "Managed Static"};

const Functions* cupti = nullptr;
constinit std::array<std::atomic<std::uint8_t*>, 2> spare_buffers = {};
std::atomic<int> lent = 0;
std::atomic<bool> reading = false;
std::atomic<bool> expects_unfinished = false;
std::atomic<bool> has_source_nodes = false;

template <std::size_t size>
const char* name_in(const std::array<const char*, size>& names,
                    const std::byte* number) {
  const auto index = std::to_integer<std::size_t>(*number);
  return names[index < size ? index : 0];
}

journal::GpuRecord read_work(const std::byte* record, const WorkLayout& layout,
                             EventType::Kind kind) {
  return {.type = {.kind = kind,
                   .device = load<std::uint32_t>(record, layout.device),
                   .stream = load<std::uint32_t>(record, layout.stream),
                   .graph = load<std::uint32_t>(record, layout.graph)},
          .name = {},
          .correlations = {load<std::uint32_t>(record, layout.correlation)},
          .start = load<std::uint64_t>(record, layout.start),
          .end = load<std::uint64_t>(record, layout.end),
          .node = {.id = load<std::uint64_t>(record, layout.node),
                   .source = has_source_nodes ? load<std::uint64_t>(
                                                    record, layout.source_node)
                                              : 0}};
}

std::optional<journal::GpuRecord> read_memory(const std::byte* record) {
  // Skip pageable and pinned memory: it lives on the host.
  if (load<std::uint32_t>(record, kMemoryKind) <= kPinnedMemory) {
    return std::nullopt;
  }
  const bool freed = load<std::uint32_t>(record, kMemoryOperation) == kRelease;
  const auto time = load<std::uint64_t>(record, kMemoryTime);
  return journal::GpuRecord{
      .type = {.kind = freed ? EventType::kFree : EventType::kAllocation,
               .device = load<std::uint32_t>(record, kMemoryDevice)},
      .name = capture::kDriverPool,
      .correlations = {load<std::uint32_t>(record, kMemoryCorrelation)},
      .start = time,
      .end = time,
      .bytes = load<std::uint64_t>(record, kMemoryBytes),
      .address = load<Address>(record, kMemoryAddress)};
}

using NameSpace = std::array<char, 64>;

std::optional<journal::GpuRecord> read_work(const std::byte* record,
                                            NameSpace& name) {
  journal::GpuRecord work;
  const Kind kind = load<Kind>(record);
  if (kind == kMemory) return read_memory(record);
  if (kind == kKernel) {
    work = read_work(record, kKernelLayout, EventType::kKernel);
    work.type.grid = load<decltype(work.type.grid)>(record, kKernelGrid);
    work.type.block = load<decltype(work.type.block)>(record, kKernelBlock);
    if (const char* text = load<const char*>(record, kKernelName)) {
      work.name = text;
    }
    return work;
  }
  if (kind == kMemset) {
    work = read_work(record, kMemsetLayout, EventType::kMemset);
    std::snprintf(name.data(), name.size(), "Memset (%s)",
                  name_in(kMemoryKinds, record + kMemsetTargetKind));
  } else if (kind == kCopy || kind == kPeerCopy) {
    work = read_work(record, kind == kCopy ? kCopyLayout : kPeerCopyLayout,
                     EventType::kCopy);
    if (kind == kCopy) {
      work.correlations[1] =
          load<std::uint32_t>(record, kCopyRuntimeCorrelation);
    }
    std::snprintf(name.data(), name.size(), "Memcpy %s (%s -> %s)",
                  name_in(kDirections, record + kCopyDirection),
                  name_in(kMemoryKinds, record + kCopySourceKind),
                  name_in(kMemoryKinds, record + kCopyTargetKind));
  } else {
    return std::nullopt;
  }
  work.name = name.data();
  work.bytes = load<std::uint64_t>(record, kCopyBytes);
  return work;
}

void read_device(const std::byte* record) {
  // One that is hidden from the process may have the ordinal of one that is
  // not.
  if (load<std::uint8_t>(record, kDeviceIsVisible) == 0) return;
  const char* name = load<const char*>(record, kDeviceName);
  Device device{load<std::uint32_t>(record, kDeviceOrdinal), "GPU",
                name == nullptr ? "" : name};
  for (int i = 0; i < 16; ++i) {
    const auto byte = load<std::uint8_t>(record, kDeviceUuid + i);
    if (i == 0 || (i % 2 == 0 && i >= 4 && i <= 10)) device.uuid += '-';
    device.uuid += "0123456789abcdef"[byte >> 4];
    device.uuid += "0123456789abcdef"[byte & 15];
  }
  journal::add_device(std::move(device));
}

void read_buffer(std::uint8_t* buffer, std::size_t used) {
  std::array<journal::GpuRecord, kRecordsAtOnce> records;
  std::array<NameSpace, kRecordsAtOnce> names;
  std::size_t count = 0;
  const std::byte* record = nullptr;
  Result result = kEndOfBuffer;
  while (used > 0 &&
         (result = cupti->next_record(buffer, used, &record)) == kSuccess) {
    if (load<Kind>(record) == kDevice) read_device(record);
    const auto work = read_work(record, names[count]);
    if (!work) continue;
    if (work->end == 0 && expects_unfinished) {
      journal::count_unfinished_gpu(1);
      continue;
    }
    records[count++] = *work;
    if (count == records.size()) {
      journal::add_gpu_records(
          std::span(records).first(std::exchange(count, 0)));
    }
  }
  journal::add_gpu_records(std::span(records).first(count));
  if (result != kEndOfBuffer) journal::count_dropped_gpu(1);  // At least.
}

// Never declines, however far behind we are: that can crash CUPTI before 12.9.
void lend_buffer(std::uint8_t** buffer, std::size_t* size,
                 std::size_t* max_records) {
  *buffer = nullptr;
  for (auto& spare : spare_buffers) {
    if (*buffer == nullptr) *buffer = spare.exchange(nullptr);
  }
  if (*buffer == nullptr) {
    *buffer = static_cast<std::uint8_t*>(std::malloc(kBufferBytes));
  }
  *size = *buffer == nullptr ? 0 : kBufferBytes;
  *max_records = 0;
  if (*buffer != nullptr) ++lent;
}

void take_back_buffer(void* /*context*/, std::uint32_t /*stream*/,
                      std::uint8_t* buffer, std::size_t size,
                      std::size_t used) noexcept {
  // One of another size was lent by a tool that had CUPTI before us.
  if (buffer == nullptr || size != kBufferBytes) return;
  try {
    if (reading && journal::is_open()) read_buffer(buffer, used);
  } catch (const std::bad_alloc&) {
    journal::count_dropped_gpu(1);
  }
  for (auto& spare : spare_buffers) {
    if (buffer != nullptr) buffer = spare.exchange(buffer);
  }
  std::free(buffer);
  --lent;
}

}  // namespace

Result register_buffers(const Functions& functions, std::uint32_t version) {
  has_source_nodes = version >= kTellsSourceNodes;
  cupti = &functions;
  lent = 0;
  reading = true;
  expects_unfinished = false;
  return functions.register_buffers(lend_buffer, take_back_buffer);
}

int buffers_lent() { return lent; }

void collect_last_buffers(bool work_remains) {
  expects_unfinished = work_remains;
  cupti->flush_all(kForcedFlush);
  reading = false;
  std::size_t dropped = 0;
  if (cupti->count_dropped(nullptr, 0, &dropped) == kSuccess) {
    journal::count_dropped_gpu(dropped);
  }
}

void free_spare_buffers() {
  for (auto& spare : spare_buffers) std::free(spare.exchange(nullptr));
}

}  // namespace gpuprof::agent::cupti
