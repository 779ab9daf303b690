#include "daemon/distributed/flight_recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <map>

#include "daemon/distributed/recorder_search.h"
#include "lib/frameworks/collectives/recorder_layout.h"
#include "lib/frameworks/torch/operator_inputs.h"
#include "lib/frameworks/torch/tensor_layout.h"
#include "lib/os/descriptors.h"

namespace gpuprof::distributed {
namespace {

namespace c10d = frameworks::c10d;

constexpr std::uint64_t kMaxEntries = 2048;  // Of each recorder.
constexpr std::size_t kMaxItems = 4096;
constexpr std::size_t kLongestEntryText = 128;
constexpr std::size_t kMaxTensorsListed = 16;
constexpr std::size_t kMaxInnerFrames = 128;
// A ring that changes cannot be read whole, and its job does not hang.
constexpr Nanos kMinAge = kSecond;

class EntryReader {
 public:
  explicit EntryReader(sampling::JobObjects& job)
      : job_(job), memory_(job->memory()) {}

  // Empty if it is not laid out as we expect.
  std::optional<RecordedCollective> read(const c10d::RecorderEntry& entry);

 private:
  // Empty if there are too many, or they cannot be read.
  template <typename T>
  std::vector<T> items(Address first, std::size_t count) {
    std::vector<T> all(count <= kMaxItems ? count : 0);
    if (all.empty() ||
        !memory_.read(first, std::as_writable_bytes(std::span(all)))) {
      return {};
    }
    return all;
  }
  template <typename T>
  std::vector<T> items(const c10d::Vector& vector) {
    return items<T>(vector.begin, (vector.end - vector.begin) / sizeof(T));
  }
  std::string text(const c10d::String& string);
  std::string tensors(const c10d::SmallVector<4>& dimensions,
                      const c10d::Vector& dtypes,
                      std::span<const std::int64_t>& sizes);
  std::vector<cpython::Frame> stack(Address traceback);

  sampling::JobObjects& job_;
  os::Memory& memory_;
  std::map<Address, std::shared_ptr<const cpython::Code>> codes_;
};

std::string EntryReader::text(const c10d::String& string) {
  const auto letters =
      items<char>(string.text, std::min(string.size, kLongestEntryText));
  return {letters.begin(), letters.end()};
}

// Takes what it uses off the front of `sizes`.
std::string EntryReader::tensors(const c10d::SmallVector<4>& dimensions,
                                 const c10d::Vector& dtypes,
                                 std::span<const std::int64_t>& sizes) {
  const auto counts = items<std::uint64_t>(dimensions.begin, dimensions.size);
  const auto types = items<std::uint8_t>(dtypes);
  if (counts.size() != dimensions.size || types.size() != counts.size()) {
    return std::string(frameworks::kUnknownInput);
  }
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > sizes.size()) return std::string(frameworks::kUnknownInput);
    if (i < kMaxTensorsListed) {
      texts.push_back(fmt::format("{}[{}]",
                                  types[i] < frameworks::kDtypes.size()
                                      ? frameworks::kDtypes[types[i]].name
                                      : frameworks::kUnknownInput,
                                  fmt::join(sizes.first(counts[i]), ",")));
    } else if (i == kMaxTensorsListed) {
      texts.emplace_back(frameworks::kUnknownInput);
    }
    sizes = sizes.subspan(counts[i]);
  }
  return fmt::format("{}", fmt::join(texts, frameworks::kInputSeparator));
}

// The traceback holds a reference to each code object.
std::vector<cpython::Frame> EntryReader::stack(Address traceback) {
  const auto fields = memory_.value<c10d::Traceback>(traceback);
  if (!fields) return {};
  auto frames = items<c10d::Traceback::Frame>(fields->frames);
  frames.resize(std::min(frames.size(), kMaxInnerFrames));
  std::vector<cpython::Frame> named;
  for (const auto& [address, offset] : frames) {
    const auto [code, added] = codes_.try_emplace(address);
    if (added) code->second = job_.code(address);
    if (!code->second) return {};
    named.push_back({code->second, code->second->lines.line_at(offset)});
  }
  std::ranges::reverse(named);
  return named;
}

std::optional<RecordedCollective> EntryReader::read(
    const c10d::RecorderEntry& entry) {
  RecordedCollective found;
  found.name = text(entry.name);
  if (found.name.find(':') == std::string::npos || entry.is_retired > 1 ||
      entry.is_between_peers > 1 || !entry.input_dtypes.is_sound() ||
      !entry.output_dtypes.is_sound()) {
    return std::nullopt;
  }
  found.group = text(entry.group_name);
  found.group_description = text(entry.group_description);
  const auto all_sizes =
      items<std::int64_t>(entry.sizes.begin, entry.sizes.size);
  std::span<const std::int64_t> sizes = all_sizes;
  found.inputs = tensors(entry.input_dimensions, entry.input_dtypes, sizes);
  found.outputs = tensors(entry.output_dimensions, entry.output_dtypes, sizes);
  found.stack = stack(entry.traceback);
  found.sequence = entry.is_between_peers != 0 ? 0 : entry.sequence;
  found.is_finished = entry.is_retired != 0;
  return found;
}

// The newest first.
std::vector<c10d::RecorderEntry> entries_of(os::Memory& memory, Address address,
                                            std::uint64_t most) {
  const auto recorder = memory.value<c10d::Recorder>(address);
  if (!recorder || !recorder->is_sound()) return {};
  std::vector<c10d::RecorderEntry> entries;
  const std::uint64_t size = recorder->size();
  const std::uint64_t end = std::min(recorder->next, size) + size;
  for (std::uint64_t back = 1; back <= std::min(size, most); ++back) {
    const auto entry = memory.value<c10d::RecorderEntry>(
        recorder->entries.begin +
        (end - back) % size * sizeof(c10d::RecorderEntry));
    if (!entry || entry->epoch != recorder->epoch) break;
    entries.push_back(*entry);
  }
  return entries;
}

}  // namespace

History read_history(sampling::JobObjects& job, bool uses_cuda) {
  std::vector<Address> recorders;
  try {
    const auto process = os::Process::open(job.program().pid);
    if (!process) return {v1::CollectiveHistory::NOT_FOUND};
    job.begin_round();
    recorders = find_flight_recorders(job, *process, uses_cuda);
    job.begin_round();
    if (recorders.empty()) return {why_no_flight_recorder(job, *process)};
  } catch (const os::OutOfDescriptors&) {
    return {v1::CollectiveHistory::NOT_FOUND};
  }

  const Nanos time = now(CLOCK_REALTIME);
  const auto is_busy = [&](Address recorder) {
    const auto newest = entries_of(job->memory(), recorder, 1);
    return !newest.empty() && newest.front().created_ns > time - kMinAge;
  };
  if (std::ranges::any_of(recorders, is_busy)) {
    return {v1::CollectiveHistory::BUSY};
  }

  History history;
  EntryReader reader(job);
  for (const Address recorder : recorders) {
    for (const auto& entry : entries_of(job->memory(), recorder, kMaxEntries)) {
      auto collective = reader.read(entry);
      if (!collective || entry.created_ns <= 0) {
        return {v1::CollectiveHistory::NOT_FOUND};
      }
      collective->age = time - entry.created_ns;
      history.collectives.push_back(std::move(*collective));
    }
  }
  if (std::ranges::any_of(recorders, is_busy)) {
    return {v1::CollectiveHistory::BUSY};
  }
  if (!job.can_be_trusted()) return {v1::CollectiveHistory::NOT_FOUND};
  std::ranges::reverse(history.collectives);
  std::ranges::stable_sort(history.collectives, std::greater(),
                           &RecordedCollective::age);
  return history;
}

}  // namespace gpuprof::distributed
