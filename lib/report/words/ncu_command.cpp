#include "lib/report/words/ncu_command.h"

#include <fmt/format.h>

#include <array>

#include "lib/analysis/evidence/blame.h"
#include "lib/base/text.h"
#include "lib/control/agent_endpoint.h"
#include "lib/control/limits.h"
#include "lib/profile/family.h"

namespace gpuprof::report {
namespace {

using profile::Process;

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](char c) {
    return is_word_character(c) ||
           std::string_view("@%+=:,./-").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) {
    return std::string(word);
  }
  const bool has_controls = printable(word) != word;
  std::string text = has_controls ? "$'" : "'";
  for (const char c : word) {
    if (has_controls && !is_plain(c) && c != ' ') {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      text += c == '\'' ? "'\\''" : std::string(1, c);
    }
  }
  return text + "'";
}

// Without the namespaces, and what mangling spells in its own way.
std::vector<std::string_view> identifiers_in(std::string_view name) {
  constexpr auto kSpelledOtherwise = std::to_array<std::string_view>(
      {"__int128",  "anonymous", "bool",     "char",  "const",  "decltype",
       "double",    "false",     "float",    "int",   "lambda", "long",
       "namespace", "nullptr",   "operator", "short", "signed", "true",
       "unsigned",  "void",      "volatile"});
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at < name.size();) {
    std::size_t end = at;
    while (end < name.size() && is_word_character(name[end])) ++end;
    const std::string_view word = name.substr(at, end - at);
    if (!word.empty() &&
        std::isdigit(static_cast<unsigned char>(word[0])) == 0 &&
        !name.substr(end).starts_with("::") &&
        std::ranges::count(kSpelledOtherwise, word) == 0 &&
        std::ranges::count(words, word) == 0) {
      words.push_back(word);
    }
    at = end + 1;
  }
  return words;
}

// One of PyTorch's templates serves hundreds of operators, so its name alone
// would pick another. Each demangler spells the arguments in its own way, but
// the mangled name has their identifiers in order.
std::string kernel_filter(std::string_view name) {
  constexpr std::size_t kMaxWords = 4;
  std::vector<std::string_view> words = identifiers_in(name);
  if (words.empty()) return "--kernel-name " + shell_word(name);
  if (name.find('<') == name.npos || words.size() == 1) {
    return "--kernel-name " + shell_word(words.front());
  }
  words.resize(std::min(words.size(), kMaxWords));
  return "--kernel-name-base mangled --kernel-name " +
         shell_word(fmt::format("regex:{}", fmt::join(words, ".*")));
}

// A rank, or a child of multiprocessing, cannot start by itself.
const Process& starter_of(const profile::Profile& profile,
                          const Process& process) {
  const Process* parent = parent_of(profile, process);
  return parent != nullptr && (parent->role == capture::kLauncher ||
                               std::ranges::count(process.command,
                                                  "--multiprocessing-fork") > 0)
             ? *parent
             : process;
}

// Our agent would compete with Nsight Compute for the GPU's tracing.
std::string assignment(std::string_view variable) {
  const std::size_t equals = variable.find('=');
  const std::string_view name = variable.substr(0, equals);
  if (equals == variable.npos ||
      !std::ranges::all_of(name, is_word_character)) {
    return "";
  }
  std::string value(variable.substr(equals + 1));
  if (name == "LD_PRELOAD") {
    std::vector<std::string_view> libraries =
        split(variable.substr(equals + 1), ": ");
    std::erase_if(libraries, [](std::string_view library) {
      return base_name(library) == control::kAgentFileName;
    });
    if (libraries.empty()) return "";
    value = fmt::format("{}", fmt::join(libraries, ":"));
  }
  return fmt::format("{}={} ", name, shell_word(value));
}

}  // namespace

std::optional<std::string> ncu_command(const analysis::View& view) {
  const profile::Profile& profile = view.profile();
  std::map<std::pair<std::size_t, profile::FrameId>, std::uint64_t> times;
  for (const profile::EventCell& cell : profile.events) {
    const profile::EventType& type = profile.event_types[cell.type];
    const std::size_t process = profile.threads[cell.thread].process;
    // A collective cannot be replayed alone.
    if (type.source == profile::Source::kGpu &&
        type.kind == profile::EventType::Kind::kKernel &&
        view.is_selected(profile.processes[process]) &&
        profile.stacks.frame(type.frame).traits.work ==
            profile::Work::kCompute) {
      times[{process, type.frame}] += cell.time_ns;
    }
  }
  if (times.empty()) return std::nullopt;
  const auto [index, kernel] = analysis::largest(times).first;
  const Process& process = profile.processes[index];
  const Process& starter = starter_of(profile, process);
  std::size_t length = 0;
  for (const std::string& word : starter.command) length += word.size() + 1;
  if (starter.executable.empty() || starter.command.empty() ||
      length > control::kLongestCommand) {
    return std::nullopt;
  }

  std::string command;
  if (!starter.directory.empty()) {
    command = fmt::format("cd {} && ", shell_word(starter.directory));
  }
  for (const std::string& variable : process.variables) {
    command += assignment(variable);
  }
  command += fmt::format(
      "ncu --target-processes all {} --launch-count 1 --set full {}",
      kernel_filter(profile.stacks.frame(kernel).name),
      shell_word(starter.executable));
  for (const std::string& word : std::span(starter.command).subspan(1)) {
    command += " " + shell_word(word);
  }
  return command;
}

}  // namespace gpuprof::report
