#include "daemon/distributed/recorder_search.h"

#include <algorithm>
#include <set>

#include "daemon/discovery/labels.h"
#include "lib/base/text.h"
#include "lib/frameworks/collectives/c10d_names.h"
#include "lib/frameworks/collectives/recorder_layout.h"
#include "lib/os/loaded_elf.h"

namespace gpuprof::distributed {
namespace {

namespace c10d = frameworks::c10d;
using cpython::kWord;

constexpr std::size_t kMaxRecorders = 8;

class Search {
 public:
  Search(sampling::JobObjects& job, const os::Process& process)
      : job_(job), memory_(job->memory()), mappings_(process.mappings()) {}

  void in_hooks();
  void in_statics_of(std::string_view library);

  std::vector<Address> found() const { return {found_.begin(), found_.end()}; }

 private:
  bool is_on_heap(Address address) const;
  std::vector<Address> pointers_in(Address object, std::size_t words) const;
  void try_all(std::span<const Address> candidates);
  void in_statics_between(Address start, Address end);

  sampling::JobObjects& job_;
  os::Memory& memory_;
  std::vector<os::Mapping> mappings_;
  std::set<Address> found_;
};

// Reading any other mapping might fault in a file, or touch a device.
bool Search::is_on_heap(Address address) const {
  const os::Mapping* mapping = os::find_range(mappings_, address);
  return address % kWord == 0 && mapping != nullptr && mapping->writable &&
         mapping->inode == 0;
}

std::vector<Address> Search::pointers_in(Address object,
                                         std::size_t words) const {
  std::vector<Address> pointers(words);
  memory_.read_some(object, std::as_writable_bytes(std::span(pointers)));
  std::erase_if(pointers, [this](Address word) { return !is_on_heap(word); });
  return pointers;
}

void Search::try_all(std::span<const Address> candidates) {
  std::vector<c10d::Recorder> copies(candidates.size());
  std::vector<os::ReadRequest> requests(candidates.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    requests[i] = {candidates[i], bytes_of(copies[i])};
  }
  memory_.read_all(requests);
  for (std::size_t i = 0; i < requests.size() && found_.size() < kMaxRecorders;
       ++i) {
    if (requests[i].done && copies[i].is_sound()) found_.insert(candidates[i]);
  }
}

// A hook points to the recorder of its group's default backend, and has a map
// to those of the others.
void Search::in_hooks() {
  constexpr std::size_t kMaxHooks = 64;
  constexpr std::size_t kWordsOfHook = 24;
  constexpr std::size_t kWordsOfNode = 12;
  auto hooks = job_.entries(
      job_->attribute(job_.global(c10d::kWorld), c10d::kRecorderHooks));
  hooks.resize(std::min(hooks.size(), kMaxHooks));
  for (const cpython::Objects::Item& entry : hooks) {
    // pybind11 keeps the address of the object, or of a table that begins with
    // it.
    const Address inner =
        memory_.pointer(entry.value + job_->layout().object_size);
    for (const Address hook : {inner, memory_.pointer(inner)}) {
      if (!is_on_heap(hook)) continue;
      const std::vector<Address> members = pointers_in(hook, kWordsOfHook);
      try_all(members);
      for (const Address node : members) {
        try_all(pointers_in(node, kWordsOfNode));
      }
    }
  }
}

void Search::in_statics_of(std::string_view library) {
  constexpr std::size_t kMaxSegments = 3;
  const auto first =
      std::ranges::find_if(mappings_, [&](const os::Mapping& one) {
        return base_name(one.path).starts_with(library) &&
               os::is_loaded_object(one, mappings_);
      });
  const auto elf = first == mappings_.end()
                       ? std::nullopt
                       : os::LoadedElf::read(memory_, first->start);
  if (!elf) return;
  // patchelf adds a segment after the one that has the variables.
  const auto& segments = elf->writable_segments();
  for (std::size_t i = 0; i < std::min(segments.size(), kMaxSegments); ++i) {
    const auto [start, end] = segments[i];
    in_statics_between(start, end);
  }
}

// A function's static variable points to it. Beside that lies the variable's
// guard, which is one, and that spares us all but a few hundred reads.
void Search::in_statics_between(Address start, Address end) {
  constexpr std::size_t kMaxBytes = 32 << 20;
  constexpr std::size_t kWordsAtOnce = 32 << 10;
  std::vector<Address> words(kWordsAtOnce + 1);
  for (Address at = std::max(start, end - kMaxBytes) & ~(kWord - 1); at < end;
       at += kWordsAtOnce * kWord) {
    const std::size_t count =
        memory_.read_some(at, std::as_writable_bytes(std::span(words))) / kWord;
    std::vector<Address> candidates;
    for (std::size_t i = 1; i < count; ++i) {
      const auto [low, high] = std::minmax(words[i - 1], words[i]);
      if (low == 1 && is_on_heap(high)) candidates.push_back(high);
    }
    try_all(candidates);
  }
}

}  // namespace

std::vector<Address> find_flight_recorders(sampling::JobObjects& job,
                                           const os::Process& process,
                                           bool uses_cuda) {
  Search search(job, process);
  search.in_hooks();
  if (search.found().empty()) {
    search.in_statics_of(frameworks::kTorchCpuLibrary);
  }
  if (uses_cuda) search.in_statics_of(c10d::kTorchCudaLibrary);
  return search.found();
}

v1::CollectiveHistory::Status why_no_flight_recorder(
    sampling::JobObjects& job, const os::Process& process) {
  constexpr std::pair kFirstKnown = {2, 11};
  const std::vector<int> version =
      version_numbers(job.text(job.global(c10d::kTorchVersion)));
  if (version.size() >= 2 && std::pair(version[0], version[1]) < kFirstKnown) {
    return v1::CollectiveHistory::TOO_OLD;
  }
  const discovery::Environment environment =
      discovery::current_environment(process, *job, job.program().interpreter);
  for (const char* name : c10d::kRecorderSizeVariables) {
    const auto size = environment.find(name);
    if (size == environment.end()) continue;
    if (parse_integer<int>(size->second).value_or(1) > 0) break;
    return v1::CollectiveHistory::SWITCHED_OFF;
  }
  return v1::CollectiveHistory::NOT_FOUND;
}

}  // namespace gpuprof::distributed
