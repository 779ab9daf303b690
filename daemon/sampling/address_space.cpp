#include "daemon/sampling/address_space.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/cpython/objects.h"
#include "lib/os/descriptors.h"

namespace gpuprof::sampling {
namespace {

constexpr Address kMaxStackCopy = 8 << 20;
constexpr Address kBlindStackCopy = 256 << 10;
constexpr Address kMaxImageCopy = 64 << 20;
constexpr Address kMaxVdso = 64 << 10;
constexpr std::size_t kMaxIdleModules = 2048;
// One library can replace another of the same size unnoticed, but not for long.
constexpr Nanos kRefreshAnyway = 2 * kSecond;

bool same_file(const os::Mapping& a, const os::Mapping& b) {
  return a.inode == b.inode && a.device == b.device && a.path == b.path;
}

}  // namespace

std::shared_ptr<symbols::Module> ModuleCache::find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = modules_.find(key);
  return found == modules_.end() ? nullptr : found->second;
}

std::shared_ptr<symbols::Module> ModuleCache::add(
    const Key& key, const std::shared_ptr<symbols::Module>& module) {
  const std::lock_guard lock(mutex_);
  return modules_.try_emplace(key, module).first->second;
}

void ModuleCache::forget_unused_if_full() {
  const std::lock_guard lock(mutex_);
  if (modules_.size() <= kMaxIdleModules) return;
  std::erase_if(modules_, [](const auto& entry) {
    return entry.second.use_count() == 1;
  });
}

AddressSpace::AddressSpace(const os::Process& process, os::Memory& memory,
                           ModuleCache& modules, Address interpreter)
    : process_(process),
      memory_(memory),
      modules_(modules),
      interpreter_(interpreter),
      rights_(symbols::FileRights::of(process)),
      main_stack_start_(process.stat().value_or(os::Stat{}).stack_start) {}

std::shared_ptr<const symbols::TargetFiles> AddressSpace::files() {
  if (auto kept = files_.lock()) return kept;
  std::vector<os::Fd> roots;
  for (const char* root : {"root", "/"}) {
    roots.push_back(
        os::open_at(process_.directory(), root, O_PATH | O_DIRECTORY));
  }
  auto opened =
      std::make_shared<const symbols::TargetFiles>(std::move(roots), rights_);
  files_ = opened;
  return opened;
}

bool AddressSpace::refresh(const os::Status& status, Nanos time) {
  if (!stale_ && status.library_kib == library_kib_ &&
      time - refreshed_ < kRefreshAnyway) {
    return false;
  }
  std::vector<os::Mapping> mappings = process_.mappings();
  if (mappings.empty()) return false;
  mappings_ = std::move(mappings);
  library_kib_ = status.library_kib;
  refreshed_ = time;
  stale_ = false;

  modules_.forget_unused_if_full();
  const os::Mapping* interpreter = os::find_range(mappings_, interpreter_);
  symbols::CodeMap code;
  for (const os::Mapping& mapping : mappings_) {
    if (!mapping.executable) continue;
    code.push_back(
        {mapping.start, mapping.end, mapping.offset, module_of(mapping),
         interpreter != nullptr && same_file(mapping, *interpreter)});
  }
  if (code_ && *code_ == code) return false;
  code_ = std::make_shared<const symbols::CodeMap>(std::move(code));
  return true;
}

std::shared_ptr<symbols::Module> AddressSpace::module_of(
    const os::Mapping& mapping) {
  const bool is_vdso = mapping.path == "[vdso]";
  if (mapping.inode == 0 && !is_vdso) return nullptr;
  std::uint64_t identity = mapping.inode;
  if (is_vdso) {
    std::string image(std::min(mapping.end - mapping.start, kMaxVdso), '\0');
    memory_.read_some(mapping.start, std::as_writable_bytes(std::span(image)));
    identity = std::hash<std::string>()(image);
  }
  const ModuleCache::Key key(mapping.device, identity, mapping.path,
                             rights_.uid);
  for (ModuleCache* cache : {&modules_, &own_modules_}) {
    if (auto found = cache->find(key)) return found;
  }
  os::Fd file = open_file(mapping);
  ModuleCache& cache = file || is_vdso ? modules_ : own_modules_;
  if (!file) file = copy_from_memory(mapping);
  if (file && !os::may_keep(file.get(), os::DescriptorUse::kTarget)) {
    lacks_files_ = true;
    return own_modules_.add(key, std::make_shared<symbols::Module>(
                                     mapping.path, os::Fd(), nullptr));
  }
  return cache.add(key, std::make_shared<symbols::Module>(
                            mapping.path, std::move(file), files()));
}

os::Fd AddressSpace::open_file(const os::Mapping& mapping) {
  if (mapping.inode == 0) return {};
  // Exact even for a deleted file, but only for the privileged.
  os::Fd file = os::open_regular(
      process_.directory(),
      fmt::format("map_files/{:x}-{:x}", mapping.start, mapping.end));
  if (file) return file;

  // The path is as seen from our root, unless the target has other mounts. The
  // devices differ on overlay file systems, so only the inodes are compared.
  std::vector<os::Fd> candidates = files()->open({&mapping.path, 1});
  candidates.push_back(os::open_regular(process_.directory(), "exe"));
  for (os::Fd& candidate : candidates) {
    struct stat status {};
    if (::fstat(candidate.get(), &status) == 0 &&
        status.st_ino == mapping.inode) {
      return std::move(candidate);
    }
  }
  return {};
}

// Copies all of the vDSO, or enough of a file that is out of reach to unwind
// through it.
os::Fd AddressSpace::copy_from_memory(const os::Mapping& mapping) const {
  os::Fd copy(::memfd_create("gpuprof-image", MFD_CLOEXEC));
  Address copied = 0;
  for (const os::Mapping& part : mappings_) {
    if (!same_file(part, mapping)) continue;
    copied += part.end - part.start;
    if (copied > kMaxImageCopy || part.offset > kMaxImageCopy) return {};
    std::vector<std::byte> bytes(part.end - part.start);
    const std::size_t size = memory_.read_some(part.start, bytes);
    if (::pwrite(copy.get(), bytes.data(), size,
                 static_cast<off_t>(part.offset)) < 0) {
      return {};
    }
  }
  return copy;
}

std::pair<Address, Address> AddressSpace::stack_mapping(Address sp,
                                                        Address pthread) {
  const os::Mapping* mapping = os::find_range(mappings_, sp);
  if (mapping != nullptr && mapping->writable) {
    // Above the main thread's frames lie its arguments and environment. Above
    // another's lie its pthread, and any memory that the kernel has merged in.
    Address end = mapping->end;
    for (const Address top : {main_stack_start_, pthread}) {
      if (top > sp) end = std::min(end, top + sizeof(Address));
    }
    return {mapping->start, end};
  }
  // A new thread's stack, or one that has grown.
  stale_ = true;
  return {};
}

void AddressSpace::copy_stack(const arch::Registers& registers,
                              symbols::StackCopy& copy, Address pthread) {
  const Address sp = registers.sp();
  const auto [start, end] = stack_mapping(sp, pthread);
  const bool known = end != 0;
  const Address wanted = known ? end - sp : kBlindStackCopy;

  copy.registers = registers;
  // The red zone, as far as it is sure to be mapped.
  copy.start = std::max(sp - std::min(sp, arch::kRedZone),
                        known ? start : arch::page_start(sp));
  copy.bytes.resize(sp - copy.start + std::min(wanted, kMaxStackCopy));
  copy.bytes.resize(memory_.read_some(copy.start, copy.bytes));
  copy.clipped = wanted > kMaxStackCopy;
}

bool AddressSpace::complete_stack(const symbols::StackCopy& before,
                                  symbols::StackCopy& copy, Address pthread) {
  const std::size_t copied = copy.bytes.size();
  const Address rest = copy.start + copied;
  const Address end = stack_mapping(copy.registers.sp(), pthread).second;
  copy.clipped = rest < end;
  if (!copy.clipped || !before.word_at(rest)) return copy.clipped;

  const auto earlier = std::span(before.bytes).subspan(rest - before.start);
  copy.bytes.resize(copied + earlier.size());
  std::span later = std::span(copy.bytes).subspan(copied);
  later = later.first(memory_.read_some(rest, later));
  using cpython::kWord;
  for (std::size_t at = 0; at + kWord <= later.size(); at += kWord) {
    if (load<Address>(&later[at]) != load<Address>(&earlier[at])) {
      std::ranges::fill(later.subspan(at, kWord), std::byte{0});
    }
  }
  copy.bytes.resize(copied + later.size());
  copy.clipped = rest + later.size() < end;
  return true;
}

}  // namespace gpuprof::sampling
