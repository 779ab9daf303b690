#include "daemon/store/store_directory.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "lib/base/bytes.h"
#include "lib/base/text.h"

namespace gpuprof::store {
namespace {

constexpr std::size_t kIdLength = 16;
constexpr const char* kData = ".gpuprof";
constexpr const char* kMeta = ".meta";
constexpr const char* kIncident = ".incident";

// A meta file is two StoredCaptures. The outcome comes first, after its length
// and padded, so that it can be overwritten on a full disk. The other is
// written once.
using OutcomeLength = std::uint16_t;
constexpr std::size_t kOutcomeBytes = 2048;
constexpr std::size_t kLongestFailure = 512;
constexpr std::size_t kLongestMeta = 16 << 10;

std::string outcome_block(const v1::StoredCapture& record) {
  v1::StoredCapture outcome;
  outcome.set_state(record.state());
  outcome.set_bytes(record.bytes());
  outcome.set_failure(valid_utf8(record.failure().substr(0, kLongestFailure)));
  const auto length = static_cast<OutcomeLength>(outcome.ByteSizeLong());
  std::string block(reinterpret_cast<const char*>(&length), sizeof length);
  block += outcome.SerializeAsString();
  block.resize(kOutcomeBytes);
  return block;
}

std::optional<v1::StoredCapture> read_meta(int file) {
  std::string meta(kLongestMeta, '\0');
  const ssize_t size = ::pread(file, meta.data(), meta.size(), 0);
  if (size <= static_cast<ssize_t>(kOutcomeBytes)) return std::nullopt;
  meta.resize(size);
  const auto length =
      load<OutcomeLength>(std::as_bytes(std::span(meta)).data());
  v1::StoredCapture record;
  if (length > kOutcomeBytes - sizeof length ||
      !record.ParseFromString(meta.substr(kOutcomeBytes) +
                              meta.substr(sizeof length, length))) {
    return std::nullopt;
  }
  return record;
}

}  // namespace

std::string new_capture_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

bool is_capture_id(std::string_view text) {
  return text.size() == kIdLength &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

StoreDirectory::StoreDirectory(const std::string& state_directory)
    : directory_(state_directory + "/captures") {
  // Unlike flock(), this holds across hosts, and no child inherits it.
  lock_ = directory_.open("lock", O_RDWR | O_CREAT);
  if (lock_ && ::lockf(lock_.get(), F_TLOCK, 0) == 0) return;
  if (!lock_ || (errno != EAGAIN && errno != EACCES)) {
    directory_.fail("its file `lock`: " + errno_text(errno));
  }
  throw Error(ErrorCode::kBusy,
              fmt::format("another daemon is using the state directory {}",
                          state_directory),
              "stop it, or pass another --state-dir");
}

std::optional<StoreDirectory::Found> StoreDirectory::read(
    const std::string& id) const {
  const os::Fd meta = directory_.open(id + kMeta, O_RDONLY);
  if (!meta) return std::nullopt;
  const os::Fd data = directory_.open(id + kData, O_RDONLY);
  // A daemon was killed as it created or removed this one.
  if (!data && errno == ENOENT) remove(id, false);

  struct stat status {};
  auto record = read_meta(meta.get());
  if (!data || ::fstat(data.get(), &status) != 0 || !record ||
      record->id() != id) {
    return std::nullopt;
  }
  const auto size = static_cast<std::uint64_t>(status.st_size);
  const bool ended = record->state() == v1::StoredCapture::DONE ||
                     record->state() == v1::StoredCapture::CUT_SHORT;
  if (!ended || size < record->bytes()) {
    record->set_state(v1::StoredCapture::CUT_SHORT);
    record->set_failure(ended ? "the end of its file was lost"
                              : "gpuprofd died during the capture");
  }
  record->set_bytes(size);
  constexpr std::time_t kLatest = std::numeric_limits<Nanos>::max() / kSecond;
  return Found{std::move(*record),
               std::clamp<std::time_t>(status.st_mtime, 0, kLatest) * kSecond};
}

std::vector<StoreDirectory::Found> StoreDirectory::scan() const {
  std::vector<Found> found;
  for (const auto& entry :
       std::filesystem::directory_iterator(directory_.path())) {
    const std::string id = entry.path().stem();
    if (entry.path().extension() != kMeta || !is_capture_id(id)) continue;
    if (auto capture = read(id)) found.push_back(std::move(*capture));
  }
  return found;
}

os::Fd StoreDirectory::create(const v1::StoredCapture& record) const {
  constexpr int kNew = O_WRONLY | O_CREAT | O_EXCL;
  const os::Fd meta = directory_.open(record.id() + kMeta, kNew);
  if (!meta) throw write_error();
  if (os::write_all(meta.get(),
                    outcome_block(record) + record.SerializeAsString())) {
    if (os::Fd data = directory_.open(record.id() + kData, kNew)) return data;
  }
  const int cause = errno;
  ::unlinkat(directory_.fd(), (record.id() + kMeta).c_str(), 0);
  errno = cause;
  throw write_error();
}

os::Fd StoreDirectory::open(const std::string& id) const {
  if (os::Fd file = directory_.open(id + kData, O_RDONLY)) return file;
  throw Error(ErrorCode::kFailed,
              fmt::format("cannot read capture {} in {}: {}", id,
                          directory_.path(), errno_text(errno)),
              fmt::format("if its file is gone, `gpuprof captures delete {}` "
                          "takes it off the list",
                          id));
}

void StoreDirectory::write_outcome(const v1::StoredCapture& record) const {
  const os::Fd meta = directory_.open(record.id() + kMeta, O_WRONLY);
  if (!meta || !os::write_all(meta.get(), outcome_block(record))) {
    spdlog::warn("capture {}: cannot record how it ended: {}", record.id(),
                 errno_text(errno));
  }
}

std::optional<v1::Incident> StoreDirectory::read_incident(
    const std::string& id) const {
  const os::Fd file = directory_.open(id + kIncident, O_RDONLY);
  v1::Incident incident;
  if (!file || !incident.ParseFromFileDescriptor(file.get()) ||
      incident.id() != id) {
    return std::nullopt;
  }
  return incident;
}

void StoreDirectory::write_incident(const v1::Incident& incident) const {
  const std::string draft = std::string("next") + kIncident;
  const os::Fd file = directory_.open(draft, O_WRONLY | O_CREAT);
  if (!file || ::ftruncate(file.get(), 0) != 0 ||
      !os::write_all(file.get(), incident.SerializeAsString()) ||
      ::renameat(directory_.fd(), draft.c_str(), directory_.fd(),
                 (incident.id() + kIncident).c_str()) != 0) {
    throw write_error();
  }
}

void StoreDirectory::replace(const std::string& id,
                             const std::string& newer) const {
  if (::renameat(directory_.fd(), (newer + kData).c_str(), directory_.fd(),
                 (id + kData).c_str()) != 0) {
    throw write_error();
  }
  remove(newer, false);
}

void StoreDirectory::remove(const std::string& id, bool is_open) const {
  const os::Fd data =
      is_open ? directory_.open(id + kData, O_WRONLY) : os::Fd();
  for (const char* suffix : {kIncident, kData, kMeta}) {
    if (::unlinkat(directory_.fd(), (id + suffix).c_str(), 0) != 0 &&
        errno != ENOENT) {
      spdlog::warn("cannot remove {}{}: {}", id, suffix, errno_text(errno));
    }
  }
  // A link that remains is someone's backup.
  struct stat status {};
  if (data && ::fstat(data.get(), &status) == 0 && status.st_nlink == 0 &&
      ::ftruncate(data.get(), 0) != 0) {
    spdlog::warn("cannot free the space of {}: {}", id, errno_text(errno));
  }
}

Error StoreDirectory::write_error() const {
  return {ErrorCode::kFailed,
          fmt::format("cannot store captures in {}: {}", directory_.path(),
                      errno_text(errno)),
          "free some space there, as with `gpuprof captures delete`, or pass "
          "--no-daemon"};
}

}  // namespace gpuprof::store
