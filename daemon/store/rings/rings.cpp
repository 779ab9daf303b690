#include "daemon/store/rings/rings.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "daemon/store/store.h"
#include "lib/capture/format.h"

namespace gpuprof::store {
namespace {

constexpr const char* kRingFolder = "/recorder";
constexpr const char* kStretchData = ".gpuprof";
constexpr const char* kStretchIndex = ".index";
constexpr std::uint64_t kDiskBlock = 4096;

}  // namespace

const std::string& this_boot() {
  static const std::string id =
      os::read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return id;
}

Nanos Rings::Stretch::shift() const {
  if (index.boot() == this_boot()) return 0;
  return index.realtime_offset_ns() - (now(CLOCK_REALTIME) - now());
}

std::uint64_t Rings::Stretch::disk_bytes() const {
  const auto blocks = [](std::uint64_t bytes) {
    return (bytes + kDiskBlock - 1) / kDiskBlock;
  };
  return (blocks(data_bytes) + blocks(index_bytes)) * kDiskBlock;
}

Rings::Rings(const std::string& state_directory, RingLimits limits)
    : directory_(state_directory + kRingFolder), limits_(limits) {
  scan();
}

bool Rings::exist_in(const std::string& state_directory) {
  std::error_code failure;
  return !std::filesystem::is_empty(state_directory + kRingFolder, failure) &&
         !failure;
}

void Rings::scan() {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(directory_.path(), ignored)) {
    if (entry.path().extension() != kStretchIndex) continue;
    const std::string name = entry.path().stem();
    const os::Fd index = directory_.open(name + kStretchIndex, O_RDONLY);
    if (!index) continue;
    const os::Fd data = directory_.open(name + kStretchData, O_RDONLY);
    const std::string bytes =
        os::read_file(os::path_of(index.get())).value_or("");
    const auto found = stretches_.try_emplace(name, Stretch{name, {}}).first;
    Stretch& stretch = found->second;
    // An index that a full disk has cut short still has its first fields. A
    // uid of zero is not written, so the field after it vouches for it.
    stretch.index.ParseFromString(bytes);
    struct stat status {};
    if (!data || ::fstat(data.get(), &status) != 0 ||
        stretch.index.begin_ns() == 0) {
      remove(found);
      continue;
    }
    stretch.data_bytes = status.st_size;
    stretch.index_bytes = bytes.size();
    disk_bytes_ += stretch.disk_bytes();
  }
}

void Rings::configure(RingLimits limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
}

std::uint64_t Rings::quota() {
  const std::lock_guard lock(mutex_);
  return limits_.quota;
}

std::uint64_t Rings::disk_bytes() {
  const std::lock_guard lock(mutex_);
  return disk_bytes_;
}

void Rings::remove(Stretches::iterator stretch) {
  // The index last, since a scan goes by those.
  for (const char* suffix : {kStretchData, kStretchIndex}) {
    ::unlinkat(directory_.fd(), (stretch->first + suffix).c_str(), 0);
  }
  disk_bytes_ -= stretch->second.disk_bytes();
  stretches_.erase(stretch);
}

// Of the user who has most, so that one user's jobs cannot push out another's.
bool Rings::remove_oldest() {
  std::map<uid_t, std::uint64_t> bytes;
  for (const auto& [name, stretch] : stretches_) {
    bytes[stretch.index.uid()] += stretch.disk_bytes();
  }
  const auto rank = [&](const Stretches::value_type& entry) {
    const Stretch& stretch = entry.second;
    return std::tuple(!stretch.is_open, bytes[stretch.index.uid()],
                      -(stretch.index.begin_ns() + stretch.shift()));
  };
  const auto oldest = std::ranges::max_element(stretches_, {}, rank);
  if (oldest == stretches_.end() || oldest->second.is_open) return false;
  remove(oldest);
  return true;
}

void Rings::expire() {
  const std::lock_guard lock(mutex_);
  for (auto next = stretches_.begin(); next != stretches_.end();) {
    const auto entry = next++;
    if (!entry->second.is_open && entry->second.age() > limits_.keep) {
      remove(entry);
    }
  }
  while (disk_bytes_ > limits_.quota && remove_oldest()) continue;
}

std::vector<Rings::Stretch> Rings::list(uid_t user) {
  const std::lock_guard lock(mutex_);
  std::vector<Stretch> visible;
  for (const auto& [name, stretch] : stretches_) {
    if (may_see(user, stretch.index.uid())) visible.push_back(stretch);
  }
  return visible;
}

os::Fd Rings::open(const Stretch& stretch) const {
  return directory_.open(stretch.name + kStretchData, O_RDONLY);
}

// On a full disk, the oldest of the past gives way to the present.
bool Rings::write(const std::string& file, std::uint64_t offset,
                  std::string_view bytes) {
  if (bytes.empty()) return true;
  for (bool may_retry = true;; may_retry = false) {
    const os::Fd opened = directory_.open(file, O_WRONLY | O_CREAT);
    if (opened &&
        ::lseek(opened.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 &&
        os::write_all(opened.get(), bytes)) {
      return true;
    }
    const int cause = errno;
    std::ignore = ::ftruncate(opened.get(), static_cast<off_t>(offset));
    const std::lock_guard lock(mutex_);
    const bool made_room =
        may_retry && (cause == ENOSPC || cause == EDQUOT) && remove_oldest();
    errno = cause;
    if (!made_room) return false;
  }
}

std::optional<std::string> Rings::begin(const ring::Index& index) {
  // Padded, so that a ring's stretches sort by time.
  std::string name = fmt::format("{}-{:020}", index.ring(), index.begin_ns());
  {
    const std::lock_guard lock(mutex_);
    if (!stretches_
             .try_emplace(name,
                          Stretch{.name = name, .index = {}, .is_open = true})
             .second) {
      errno = EEXIST;
      return std::nullopt;
    }
  }
  if (append(name, capture::file_header(), index)) return name;
  const int cause = errno;
  end(name);
  errno = cause;
  return std::nullopt;
}

bool Rings::append(const std::string& name, std::string_view chunk,
                   const ring::Index& news) {
  const std::string index_bytes = news.SerializeAsString();
  std::unique_lock lock(mutex_);
  Stretch& stretch = stretches_.at(name);  // Nothing removes one that is open.
  const std::uint64_t data_end = stretch.data_bytes;
  const std::uint64_t index_end = stretch.index_bytes;
  const auto grow = [&](std::uint64_t data, std::uint64_t index) {
    disk_bytes_ -= stretch.disk_bytes();
    stretch.data_bytes = data_end + data;
    stretch.index_bytes = index_end + index;
    disk_bytes_ += stretch.disk_bytes();
  };
  grow(chunk.size(), index_bytes.size());
  while (disk_bytes_ > limits_.quota && remove_oldest()) continue;
  const bool fits = disk_bytes_ <= limits_.quota;
  if (fits) stretch.index.MergeFrom(news);
  stretch.written = now();

  lock.unlock();
  errno = EDQUOT;
  if (fits && write(name + kStretchIndex, index_end, index_bytes) &&
      write(name + kStretchData, data_end, chunk)) {
    return true;
  }
  lock.lock();
  grow(0, 0);
  return false;
}

void Rings::end(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto stretch = stretches_.find(name);
  stretch->second.is_open = false;
  if (stretch->second.data_bytes <= capture::kFileHeaderSize) remove(stretch);
}

}  // namespace gpuprof::store
