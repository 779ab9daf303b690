#include "lib/profile/code/ownership.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "lib/base/text.h"
#include "lib/frameworks/python_files.h"
#include "lib/profile/family.h"

namespace gpuprof::profile {
namespace {

using frameworks::installed_package;

// With its last slash. Empty for a bare name.
std::string_view folder_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path.substr(0, path.rfind('/') + 1);
}

// What the entry points of a profile's processes show.
struct EntryPoints {
  using Names = std::set<std::string, std::less<>>;
  Names packages;   // Installed ones.
  Names libraries;  // Installed ones whose workers have entry points.
  Names shims;      // The files of console scripts.
  Names roots;      // The folders that the project's imports start from.
};

// Outermost first. Empty unless they begin with a main program, which they do
// not while Python starts or ends.
std::vector<const Frame*> program_frames(const StackTree& stacks,
                                         StackId stack) {
  std::vector<const Frame*> frames;
  for (const FrameId id : stacks.frames(stack)) {
    const Frame& frame = stacks.frame(id);
    // A worker that was spawned imports what its task needs.
    if (frames.empty() &&
        frame.traits.landmark == frameworks::Landmark::kImport) {
      break;
    }
    // Not runpy, nor a wrapper such as pdb.
    if (frame.kind == Frame::Kind::kPython &&
        (frame.traits.relevance() > 0 || frame.traits.is_pytorch)) {
      if (frames.empty() && frame.name != "<module>") break;
      frames.push_back(&frame);
    }
  }
  return frames;
}

// For each process, the stack of its program that its main thread had longest.
std::vector<StackId> main_stacks(const Profile& profile) {
  std::vector<StackId> stacks(profile.processes.size(), kEmptyStack);
  std::vector<std::uint64_t> times(stacks.size());
  for (const Cell& cell : profile.cells) {
    const Thread& thread = profile.threads[cell.thread];
    if (thread.tid == profile.processes[thread.process].pid &&
        (cell.time_ns > times[thread.process] ||
         stacks[thread.process] == kEmptyStack) &&
        !program_frames(profile.stacks, cell.stack).empty()) {
      times[thread.process] = cell.time_ns;
      stacks[thread.process] = cell.stack;
    }
  }
  return stacks;
}

// What pip writes to bin/ has a few lines, which call the package's function.
bool is_console_script(const Frame& entry) {
  constexpr int kLongestShim = 40;
  return folder_of(entry.file).ends_with("bin/") &&
         !entry.file.ends_with(".py") && entry.line <= kLongestShim;
}

// The module that a command line names, as in `python -m acme.train`,
// `celery -A acme` or `uvicorn acme.server:app`. Empty if there is none.
std::string_view named_module(const std::vector<std::string>& command,
                              bool is_of_launcher) {
  std::string_view module;
  for (std::size_t i = 1; i < command.size(); ++i) {
    const std::string_view word = command[i];
    const std::size_t colon = word.find(':');
    if (!is_of_launcher) {
      if (command[i - 1] == "-m") return word;
    } else if (command[i - 1] == "-A" ||
               (colon != word.npos && colon + 1 < word.size() &&
                std::isalpha(static_cast<unsigned char>(word[colon + 1])) !=
                    0)) {
      module = word.substr(0, colon);
    }
  }
  return module;
}

std::string_view top_package(std::string_view module) {
  return module.substr(0, module.find('.'));
}

// As joblib starts `python -m joblib...`: the parent runs that package's code
// too. If the package is the user's, the parent's own entry point shows that.
bool is_worker_of_library(const Profile& profile, const Process& process,
                          std::string_view package) {
  const Process* parent = parent_of(profile, process);
  if (parent == nullptr || process.rank) return false;
  const auto index =
      static_cast<std::size_t>(parent - profile.processes.data());
  std::set<StackId> stacks;
  for (const Cell& cell : profile.cells) {
    if (profile.threads[cell.thread].process == index) {
      stacks.insert(cell.stack);
    }
  }
  return std::ranges::any_of(stacks, [&](StackId stack) {
    return profile.stacks.innermost(stack, [&](const Frame& frame) {
      return frame.kind == Frame::Kind::kPython &&
             installed_package(frame.file) == package;
    }) != nullptr;
  });
}

void add_entry_point(const Profile& profile, const Process& process,
                     StackId stack, EntryPoints& entries) {
  const std::vector<const Frame*> outermost =
      program_frames(profile.stacks, stack);
  if (outermost.empty()) return;
  const bool has_shim = outermost.size() > 1 &&
                        is_console_script(*outermost[0]) &&
                        outermost[1]->file != outermost[0]->file;
  if (has_shim) entries.shims.insert(outermost[0]->file);
  const Frame& entry = *outermost[has_shim ? 1 : 0];

  const std::string_view package = installed_package(entry.file);
  if (frameworks::is_launcher_package(package)) {
    const std::string_view served =
        top_package(named_module(process.command, true));
    if (!served.empty()) entries.packages.emplace(served);
  } else if (!package.empty()) {
    if (entries.packages.contains(package) ||
        (entries.libraries.contains(package) &&
         parent_of(profile, process) != nullptr && !process.rank)) {
      return;
    }
    (is_worker_of_library(profile, process, package) ? entries.libraries
                                                     : entries.packages)
        .emplace(package);
  } else if (entry.traits.is_own && entry.file.starts_with('/')) {
    const std::string_view module = named_module(process.command, false);
    const std::size_t at =
        entry.file.rfind(fmt::format("/{}/", top_package(module)));
    const std::string_view folder = folder_of(entry.file);
    entries.roots.emplace(!module.empty() && at != std::string::npos
                              ? std::string_view(entry.file).substr(0, at + 1)
                          : has_shim ? folder_of(folder)
                                     : folder);
  }
}

// A file outside the roots keeps its folder, which is probably its package.
std::string_view from_root(std::string_view path, const EntryPoints& entries) {
  // Of nested roots, the innermost sorts last.
  for (auto root = entries.roots.rbegin(); root != entries.roots.rend();
       ++root) {
    if (path.starts_with(*root)) return path.substr(root->size());
  }
  return path.substr(folder_of(folder_of(path)).size());
}

// One value of --own. It may be a package, a module, a folder or a file.
class OwnName {
 public:
  explicit OwnName(const std::string& name) : module_(name) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    path_ = fs::absolute(name, ignored).lexically_normal();
    while (path_.ends_with('/')) path_.pop_back();
    while (module_.ends_with('/')) module_.pop_back();
    if (module_.ends_with(".py")) module_.resize(module_.size() - 3);
    if (name.find('/') == name.npos) std::ranges::replace(module_, '.', '/');
  }

  bool matches(std::string_view file) const {
    const std::string_view package = installed_package(file);
    // A project's folder often holds its environment too.
    if (file == path_ ||
        (file.starts_with(path_ + "/") &&
         installed_package(file.substr(path_.size())).empty())) {
      return true;
    }
    if (module_.empty() || module_.starts_with('/')) return false;
    if (!package.empty()) {
      const std::string_view rest = file.substr(package.data() - file.data());
      return rest.starts_with(module_ + "/") || rest == module_ + ".py";
    }
    return frameworks::is_in_module(file, module_ + "/") ||
           frameworks::is_in_module(file, module_ + ".py");
  }

 private:
  std::string module_;  // With slashes for its dots.
  std::string path_;
};

// By frame. Empty if no name matches any.
std::vector<bool> named_frames(Profile& profile,
                               std::span<const std::string> named) {
  std::vector<bool> matched;
  for (const std::string& text : named) {
    const OwnName name(text);
    bool is_used = false;
    for (FrameId id = 0; id < profile.stacks.frame_count(); ++id) {
      const Frame& frame = profile.stacks.frame(id);
      if (frame.kind != Frame::Kind::kPython || !name.matches(frame.file)) {
        continue;
      }
      matched.resize(profile.stacks.frame_count());
      matched[id] = is_used = true;
    }
    if (is_used) continue;
    profile.notices.push_back(
        {fmt::format("--own {} is ignored, since no stack has a file of it",
                     text),
         "name a package as it is imported, or a folder as the job sees it; "
         "`gpuprof report --by line --json` shows the paths"});
  }
  return matched;
}

}  // namespace

void find_own_code(Profile& profile, std::span<const std::string> named) {
  EntryPoints entries;
  const std::vector<StackId> stacks = main_stacks(profile);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    add_entry_point(profile, profile.processes[i], stacks[i], entries);
  }
  const std::vector<bool> matched = named_frames(profile, named);

  for (FrameId id = 0; id < profile.stacks.frame_count(); ++id) {
    const Frame& frame = profile.stacks.frame(id);
    if (frame.kind != Frame::Kind::kPython) continue;
    frameworks::FrameClass traits = frame.traits;
    const bool is_shim = entries.shims.contains(frame.file);
    if (traits.is_own && !is_shim && !entries.roots.empty() &&
        frame.file.starts_with('/')) {
      traits.short_path_start = frameworks::start_of_ending(
          frame.file, from_root(frame.file, entries));
    }
    traits.is_library |= traits.is_own && !is_shim;
    traits.is_own =
        !matched.empty()
            ? matched[id]
            : (traits.is_own && !is_shim) ||
                  entries.packages.contains(installed_package(frame.file));
    traits.is_library &= !traits.is_own;
    profile.stacks.set_traits(id, traits);
  }
}

}  // namespace gpuprof::profile
