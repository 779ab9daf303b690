#include "daemon/symbols/source/source_cache.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <utility>

#include "lib/base/text.h"

namespace gpuprof::symbols {
namespace {

constexpr off_t kMaxSourceFileBytes = 4 << 20;
constexpr std::size_t kMaxCachedBytes = 32 << 20;

// Not the time of modification, which `cp -p` and `touch` can set.
Nanos changed_at(const struct stat& status) {
  return status.st_ctim.tv_sec * kSecond + status.st_ctim.tv_nsec;
}

// Reading a file of the kernel's can have side effects, and /proc/self would be
// ours. An unlinked file can be reached only through a descriptor of ours.
bool may_be_source(const os::Fd& file, const struct stat& status) {
  struct statfs system {};
  return status.st_nlink > 0 && status.st_size > 0 &&
         status.st_size <= kMaxSourceFileBytes &&
         ::fstatfs(file.get(), &system) == 0 &&
         system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC;
}

// A link such as "current" may now lead to another release, whose files are
// old.
bool has_new_link(const SourceOrigin& origin, const std::string& path) {
  std::string prefix = ".";
  for (const std::string_view name : split(path, "/")) {
    prefix.append("/").append(name);
    struct stat status {};
    if (::fstatat(origin.root->directory.get(), prefix.c_str(), &status,
                  AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(status.st_mode) && changed_at(status) > origin.started) {
      return true;
    }
  }
  return false;
}

std::optional<SourceFile> read_whole(const os::Fd& file,
                                     const struct stat& before) {
  std::string bytes(before.st_size, '\0');
  struct stat after {};
  if (::pread(file.get(), bytes.data(), bytes.size(), 0) != before.st_size ||
      ::fstat(file.get(), &after) != 0 ||
      changed_at(after) != changed_at(before)) {
    return std::nullopt;
  }
  return SourceFile::decode(bytes);
}

}  // namespace

std::shared_ptr<const SourceFile> SourceCache::read(const SourceOrigin& origin,
                                                    const std::string& path) {
  std::shared_ptr<const SourceFile> file;
  with_rights(origin.rights, [&] {
    file = path.starts_with('/') ? read_absolute(origin, path)
                                 : read_relative(origin, path);
  });
  return file;
}

// The process may have changed its directory since it opened the file, and $PWD
// is stale if no shell started it. So a file of that name in the current
// directory proves nothing, but it can contradict the one under $PWD.
std::shared_ptr<const SourceFile> SourceCache::read_relative(
    const SourceOrigin& origin, const std::string& path) {
  if (!origin.first_directory.starts_with('/')) return nullptr;
  auto file = read_absolute(origin, origin.first_directory + "/" + path);
  const std::string other_path = origin.directory + "/" + path;
  if (!os::open_regular_in_root(origin.root->directory.get(), other_path) &&
      errno == ENOENT) {
    return file;
  }
  const auto other = read_absolute(origin, other_path);
  return file && other && file->digest() == other->digest() ? file : nullptr;
}

std::shared_ptr<const SourceFile> SourceCache::read_absolute(
    const SourceOrigin& origin, const std::string& path) {
  const os::Fd file =
      os::open_regular_in_root(origin.root->directory.get(), path);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 ||
      !may_be_source(file, status) || changed_at(status) > origin.started ||
      has_new_link(origin, path)) {
    return nullptr;
  }
  const Version version(status.st_dev, status.st_ino, changed_at(status));
  {
    const std::lock_guard lock(mutex_);
    const auto known = files_.find(version);
    if (known != files_.end()) return known->second;
  }
  std::optional<SourceFile> text = read_whole(file, status);
  return text ? keep(version, std::move(*text)) : nullptr;
}

std::shared_ptr<const SourceFile> SourceCache::keep(const Version& version,
                                                    SourceFile file) {
  const std::size_t size = file.bytes();
  const std::lock_guard lock(mutex_);
  if (bytes_ + size > kMaxCachedBytes) {
    std::erase_if(files_, [this](const auto& entry) {
      const bool is_unused = entry.second.use_count() == 1;
      if (is_unused) bytes_ -= entry.second->bytes();
      return is_unused;
    });
  }
  if (bytes_ + size > kMaxCachedBytes) return nullptr;
  const auto [entry, added] = files_.try_emplace(
      version, std::make_shared<const SourceFile>(std::move(file)));
  if (added) bytes_ += size;
  return entry->second;
}

}  // namespace gpuprof::symbols
