#include "daemon/sampling/loop/source_origins.h"

#include <optional>

#include "lib/os/descriptors.h"

namespace gpuprof::sampling {
namespace {

constexpr int kMaxForkDepth = 32;

// A forked child has the code that its parent had compiled. An orphan's new
// parent is older still, so the answer errs on the safe side.
std::optional<Nanos> age_of_code(const os::Process& process, int depth = 0) {
  if (!process.is_fork()) return process.age();
  const auto status = process.status();
  const auto parent = status && depth < kMaxForkDepth
                          ? os::Process::open(status->parent)
                          : std::nullopt;
  return parent ? age_of_code(*parent, depth + 1) : std::nullopt;
}

std::string first_directory_of(const os::Process& process) {
  constexpr std::string_view kPrefix = "PWD=";
  for (const std::string& entry : process.environment()) {
    if (entry.starts_with(kPrefix)) return entry.substr(kPrefix.size());
  }
  return {};
}

}  // namespace

std::shared_ptr<const symbols::SourceRoot> SourceOrigins::root_of(
    const os::Process& process) {
  std::erase_if(roots_,
                [](const auto& entry) { return entry.second.expired(); });
  const auto path = os::read_link("root", process.directory());
  if (!path) return nullptr;
  const std::string mounts = process.namespace_id("mnt");
  auto& known = roots_[{mounts, *path}];
  if (auto kept = known.lock()) return kept;

  auto root = std::make_shared<symbols::SourceRoot>();
  root->directory =
      os::open_at(process.directory(), "root", O_PATH | O_DIRECTORY);
  if (!root->directory ||
      !os::may_keep(root->directory.get(), os::DescriptorUse::kTarget)) {
    return nullptr;
  }
  if (mounts != os::Process::self().namespace_id("mnt")) {
    root->mount_namespace = os::open_at(process.directory(), "ns/mnt");
    if (!root->mount_namespace) return nullptr;
  }
  known = root;
  return root;
}

std::shared_ptr<const symbols::SourceOrigin> SourceOrigins::of(
    const os::Process& process) {
  const std::optional<Nanos> age = age_of_code(process);
  // The kernel rounds a start time down.
  const Nanos started =
      now(CLOCK_REALTIME) - age.value_or(0) + os::clock_tick();
  auto root = age ? root_of(process) : nullptr;
  if (!root) return nullptr;
  return std::make_shared<const symbols::SourceOrigin>(symbols::SourceOrigin{
      .root = std::move(root),
      .rights = symbols::FileRights::of(process),
      .started = started,
      .first_directory = first_directory_of(process),
      .directory = os::read_link("cwd", process.directory()).value_or("")});
}

}  // namespace gpuprof::sampling
