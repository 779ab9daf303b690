#include "lib/cpython/runtime.h"

#include <fmt/core.h>

#include "lib/base/error.h"
#include "lib/os/loaded_elf.h"

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kMaxSegmentBytes = 16 << 20;
constexpr std::size_t kMaxScanBytes = 128 << 20;
constexpr std::string_view kDebugCookie = "xdebugpy";

struct LoadedObject {
  Address base;
  os::LoadedElf elf;
};

struct StaticData {
  Address start;
  std::string bytes;
};

class Finder {
 public:
  Finder(pid_t pid, os::Memory& memory) : pid_(pid), memory_(memory) {}

  void try_exports(const LoadedObject& object);
  void try_scan(const LoadedObject& object);

  const RuntimeSearch& result() const { return result_; }
  const std::optional<Error>& refusal() const { return refusal_; }

 private:
  std::vector<StaticData> static_data(const LoadedObject& object);
  std::optional<Version> banner_version(const std::vector<StaticData>& data);
  bool has_cookie(Address runtime);
  bool is_interpreter(Address interpreter, const Layout& layout);
  bool is_main_interpreter(Address interpreter, const Layout& layout);
  void consider(const LoadedObject& object, Address address, Version version);
  void refuse(const Version& version, std::string_view kind);

  pid_t pid_;
  os::Memory& memory_;
  std::size_t scanned_ = 0;
  RuntimeSearch result_;
  std::optional<Error> refusal_;
};

std::vector<StaticData> Finder::static_data(const LoadedObject& object) {
  std::vector<StaticData> data;
  for (const auto& segment : object.elf.writable_segments()) {
    if (scanned_ > kMaxScanBytes) break;
    const Address start = segment.start & ~Address{7};
    std::string bytes(std::min(segment.end - start, kMaxSegmentBytes), '\0');
    scanned_ += bytes.size();
    bytes.resize(
        memory_.read_some(start, std::as_writable_bytes(std::span(bytes))));
    data.push_back({start, std::move(bytes)});
  }
  return data;
}

std::optional<Version> Finder::banner_version(
    const std::vector<StaticData>& data) {
  for (const StaticData& segment : data) {
    if (const auto version = Version::find_in(segment.bytes)) return version;
  }
  return std::nullopt;
}

bool Finder::has_cookie(Address runtime) {
  const auto cookie = memory_.value<std::array<char, 8>>(runtime);
  return cookie && std::ranges::equal(*cookie, kDebugCookie);
}

// A live interpreter has a thread that points back at it.
bool Finder::is_interpreter(Address interpreter, const Layout& layout) {
  if (interpreter == 0) return false;
  const Address thread = memory_.pointer(interpreter + layout.interp_threads);
  return thread != 0 &&
         memory_.pointer(thread + layout.thread_interp) == interpreter;
}

// Any two structures that point at each other pass is_interpreter(). So also
// check the thread's pthread_t, whose first word points to itself.
bool Finder::is_main_interpreter(Address interpreter, const Layout& layout) {
  if (!is_interpreter(interpreter, layout) ||
      memory_.value<std::int64_t>(interpreter + layout.interp_id) != 0) {
    return false;
  }
  const Address thread = memory_.pointer(interpreter + layout.interp_threads);
  const Address pthread = memory_.pointer(thread + layout.thread_pthread);
  return pthread != 0 && memory_.pointer(pthread) == pthread;
}

void Finder::refuse(const Version& version, std::string_view kind) {
  refusal_.emplace(
      ErrorCode::kUnsupported,
      fmt::format("process {} runs {}Python {}, which this gpuprof cannot read",
                  pid_, kind, version.text()),
      fmt::format(
          "run the job on a standard release of {}, or get a newer gpuprof",
          kSupportedVersions));
}

void Finder::consider(const LoadedObject& object, Address address,
                      Version version) {
  const Layout* known = find_layout(version);
  if (known != nullptr && known->debug_size != kAbsent) {
    version.free_threaded =
        memory_.pointer(address + known->debug_free_threaded) != 0;
    known = find_layout(version);
  }
  if (known == nullptr) {
    return refuse(version, version.preview ? "a preview of " : "");
  }

  Layout layout = *known;
  if (layout.debug_size != kAbsent) {
    std::vector<std::byte> published(layout.debug_size);
    if (!has_cookie(address) || !memory_.read(address, published)) {
      result_.dormant = true;
      return;
    }
    if (!apply_debug_offsets(layout, published)) {
      return refuse(version, "a specially configured ");
    }
  }
  // The newest interpreter comes first, and may have no thread at the moment.
  constexpr int kMaxInterpretersTried = 1024;
  Address interpreter = memory_.pointer(address + layout.runtime_interpreters);
  for (int i = 0; interpreter != 0 && i < kMaxInterpretersTried; ++i) {
    if (is_interpreter(interpreter, layout)) {
      result_.runtime = {address, object.base, version, layout};
      return;
    }
    interpreter = memory_.pointer(interpreter + layout.interp_next);
  }
  result_.dormant = true;
}

void Finder::try_exports(const LoadedObject& object) {
  const auto address = object.elf.find_export("_PyRuntime");
  if (!address && !object.elf.find_export("Py_GetVersion")) return;
  const auto constant = object.elf.find_export("Py_Version");
  const auto version = constant ? Version::from_hex(memory_.pointer(*constant))
                                : banner_version(static_data(object));
  if (!version) {
    result_.dormant = true;
  } else if (address) {
    consider(object, *address, *version);
  } else if (find_layout(*version) == nullptr) {
    refuse(*version, "");
  }
}

// For a CPython that is linked in without exporting anything.
void Finder::try_scan(const LoadedObject& object) {
  if (object.elf.find_export("_PyRuntime")) return;
  const auto data = static_data(object);
  const auto version = banner_version(data);
  if (!version) return;
  const Layout* layout = find_layout(*version);
  if (layout == nullptr) {
    // Any program can hold a version's text, so that alone proves nothing.
    const auto has_debug_offsets = [](const StaticData& segment) {
      return segment.bytes.find(kDebugCookie) != std::string::npos;
    };
    if (std::ranges::any_of(data, has_debug_offsets)) refuse(*version, "");
    return;
  }
  for (const StaticData& segment : data) {
    const std::byte* bytes = std::as_bytes(std::span(segment.bytes)).data();
    for (std::size_t at = 0;
         at + 16 <= segment.bytes.size() && !result_.runtime; at += 8) {
      const Address here = segment.start + at;
      if (layout->debug_size != kAbsent) {
        if (segment.bytes.compare(at, kDebugCookie.size(), kDebugCookie) == 0) {
          consider(object, here, *version);
        }
        continue;
      }
      // The list's head is followed by the main interpreter and the next id.
      const auto main = load<Address>(bytes + at + sizeof(Address));
      if (load<Address>(bytes + at) != 0 && main % 8 == 0 &&
          is_main_interpreter(main, *layout) &&
          memory_.value<std::int64_t>(here + 2 * sizeof(Address)).value_or(0) >
              0) {
        consider(object, here - layout->runtime_interpreters, *version);
      }
    }
  }
}

}  // namespace

RuntimeSearch find_runtime(pid_t pid, os::Memory& memory,
                           const std::vector<os::Mapping>& mappings) {
  std::vector<LoadedObject> objects;
  for (const os::Mapping& mapping : mappings) {
    if (!os::is_loaded_object(mapping, mappings)) continue;
    if (auto elf = os::LoadedElf::read(memory, mapping.start)) {
      objects.push_back({mapping.start, std::move(*elf)});
    }
  }

  Finder finder(pid, memory);
  for (const auto attempt : {&Finder::try_exports, &Finder::try_scan}) {
    for (const LoadedObject& object : objects) {
      (finder.*attempt)(object);
      if (finder.result().runtime) return finder.result();
    }
  }
  if (finder.refusal()) throw Error(*finder.refusal());
  return finder.result();
}

}  // namespace gpuprof::cpython
