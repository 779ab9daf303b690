#include "daemon/symbols/file_rights.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "lib/base/text.h"

namespace gpuprof::symbols {
namespace {

using Capabilities =
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

bool capability_call(long call, Capabilities& sets) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  return ::syscall(call, &header, sets.data()) == 0;
}

bool set_effective(std::uint64_t wanted) {
  Capabilities sets{};
  if (!capability_call(SYS_capget, sets)) return false;
  sets[0].effective = static_cast<std::uint32_t>(wanted);
  sets[1].effective = static_cast<std::uint32_t>(wanted >> 32);
  return capability_call(SYS_capset, sets);
}

// Not glibc's setgroups(), which changes every thread.
bool set_groups(const std::vector<gid_t>& groups) {
  return ::syscall(SYS_setgroups, groups.size(), groups.data()) == 0;
}

// These calls report no failure. They return the previous id, so a call with -1
// tells whether the change worked.
bool set_ids(const FileRights& rights) {
  ::setfsgid(rights.gid);
  ::setfsuid(rights.uid);
  return static_cast<gid_t>(::setfsgid(-1)) == rights.gid &&
         static_cast<uid_t>(::setfsuid(-1)) == rights.uid;
}

struct Restorer {
  const FileRights& own;
  bool groups_changed;

  ~Restorer() {
    set_effective(own.capabilities);
    set_ids(own);
    if (groups_changed) set_groups(own.groups);
    // Again, because setfsuid(0) raises the file capabilities by itself.
    set_effective(own.capabilities);
  }
};

}  // namespace

FileRights FileRights::of_this_thread() {
  Capabilities sets{};
  capability_call(SYS_capget, sets);
  FileRights own{
      .uid = static_cast<uid_t>(::setfsuid(-1)),
      .gid = static_cast<gid_t>(::setfsgid(-1)),
      .groups = std::vector<gid_t>(std::max(::getgroups(0, nullptr), 0)),
      .capabilities = std::uint64_t{sets[1].effective} << 32 |
                      std::uint64_t{sets[0].effective}};
  const int count = static_cast<int>(own.groups.size());
  if (::getgroups(count, own.groups.data()) != count) own.groups.clear();
  std::ranges::sort(own.groups);
  return own;
}

FileRights FileRights::of(const os::Process& process) {
  FileRights rights =
      parse(os::read_file("status", process.directory()).value_or(""));
  // Anyone can have every capability in a user namespace of their own.
  if (process.namespace_id("user") !=
      os::Process::self().namespace_id("user")) {
    rights.capabilities = 0;
  }
  return rights;
}

FileRights FileRights::parse(std::string_view status) {
  constexpr std::string_view kGroups = "\nGroups:";
  const std::size_t start = status.find(kGroups);
  if (start == status.npos) return {};
  const os::Status parsed = os::parse_status(status);
  FileRights rights{.uid = parsed.uids.back(),
                    .gid = parsed.gids.back(),
                    .capabilities = parsed.effective_capabilities};
  status.remove_prefix(start + kGroups.size());
  for (const auto word : split(status.substr(0, status.find('\n')), " \t")) {
    if (const auto id = parse_integer<gid_t>(word)) {
      rights.groups.push_back(*id);
    }
  }
  std::ranges::sort(rights.groups);
  return rights;
}

void with_rights(const FileRights& rights,
                 const std::function<void()>& action) {
  const FileRights own = FileRights::of_this_thread();
  // An ordinary user, who has nothing to give up.
  if (own.capabilities == 0 && own.uid == rights.uid) return action();

  const Restorer restorer{own, own.groups != rights.groups};
  if ((!restorer.groups_changed || set_groups(rights.groups)) &&
      set_ids(rights) &&
      set_effective(own.capabilities & rights.capabilities)) {
    action();
  }
}

bool drop_capabilities() {
  Capabilities none{};
  return capability_call(SYS_capset, none);
}

}  // namespace gpuprof::symbols
