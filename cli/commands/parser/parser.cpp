#include "cli/commands/parser/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "lib/base/error.h"

namespace gpuprof::cli {

Flag Flag::group(const std::string& heading) const {
  return Flag(option_->group(heading));
}

Flag Flag::type_name(const std::string& name) const {
  return Flag(option_->type_name(name));
}

Flag Flag::required() const { return Flag(option_->required()); }

Flag Flag::one_of(const std::vector<std::string>& choices) const {
  return Flag(option_->check(CLI::IsMember(choices)));
}

Flag Flag::excludes(const std::string& other) const {
  return Flag(option_->excludes(other));
}

Flag Flag::at_most_once() const {
  return Flag(option_->multi_option_policy(CLI::MultiOptionPolicy::Throw));
}

Flag Flag::any_number() const {
  return Flag(option_->expected(0, -1)->allow_extra_args());
}

Flag FlagSet::flag(Text names, Text help, bool& variable) {
  return Flag(command_->add_flag(names, variable, help));
}

Flag FlagSet::flag(Text names, Text help,
                   const std::function<void()>& on_flag) {
  return Flag(command_->add_flag_callback(names, on_flag, help));
}

Flag FlagSet::option(Text names, Text help, std::string& variable) {
  return Flag(command_->add_option(names, variable, help));
}

Flag FlagSet::option(Text names, Text help, std::uint32_t& variable) {
  return Flag(command_->add_option(names, variable, help));
}

Flag FlagSet::option(Text names, Text help,
                     std::vector<std::string>& variable) {
  return Flag(command_->add_option(names, variable, help));
}

Flag FlagSet::option(Text names, Text type_name, Text help,
                     const std::function<void(Text)>& on_value) {
  const auto on_values = [on_value](const CLI::results_t& texts) {
    for (Text text : texts) on_value(text);
    return true;
  };
  return Flag(command_->add_option(names, CLI::callback_t(on_values), help)
                  ->type_name(type_name)
                  ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
}

void FlagSet::trailing_command(std::vector<std::string>& words) {
  // As a positional, CLI11 would take an argument such as "[a,b]" apart.
  command_->prefix_command();
  trailing_command_ = &words;
}

void FlagSet::after_parsing(std::function<void()> check) {
  checks_.push_back(std::move(check));
}

class CommandLine {
 public:
  explicit CommandLine(std::span<const Command> commands) {
    app_.set_version_flag("-V,--version", "gpuprof " GPUPROF_VERSION);
    app_.footer("Example:\n  gpuprof capture --pid 4242");
    app_.require_subcommand(0, 1);
    for (const Command& command : commands) add(command);
  }

  int run(int argc, char** argv) {
    move_name_to_front(argc, argv);
    std::vector<std::string> trailing;
    try {
      trailing = parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      const Entry* entry = chosen();
      throw Error(ErrorCode::kUsage, error.what(),
                  fmt::format("see `gpuprof {}--help`",
                              entry ? entry->command->usage.name + " " : ""));
    }
    const Entry* entry = chosen();
    if (entry == nullptr) {
      std::cerr << app_.help();
      return kWrongUsage;
    }
    if (entry->flags.trailing_command_ != nullptr) {
      *entry->flags.trailing_command_ = std::move(trailing);
    }
    for (const auto& check : entry->flags.checks_) check();
    return entry->command->run();
  }

 private:
  struct Entry {
    const Command* command;
    FlagSet flags;
  };

  void add(const Command& command) {
    const Usage& usage = command.usage;
    CLI::App* subcommand = app_.add_subcommand(usage.name, usage.summary);
    subcommand->footer(
        fmt::format("Example:\n  {}", fmt::join(usage.examples, "\n  ")));
    if (!usage.alias.empty()) subcommand->alias(usage.alias);
    entries_.push_back({&command, FlagSet(*subcommand)});
    command.declare(entries_.back().flags);
  }

  const Entry* chosen() const {
    const std::vector<CLI::App*> parsed = app_.get_subcommands();
    for (const Entry& entry : entries_) {
      if (!parsed.empty() && entry.flags.command_ == parsed[0]) return &entry;
    }
    return nullptr;
  }

  void move_name_to_front(int argc, char** argv) const {
    if (argc < 2 || argv[1][0] != '-') return;
    for (const Entry& entry : entries_) {
      const Usage& usage = entry.command->usage;
      if (!usage.allows_flags_before_name) continue;
      char** const name = std::find(argv + 1, argv + argc, usage.name);
      if (name != argv + argc) std::rotate(argv + 1, name, name + 1);
    }
  }

  bool takes_trailing_command(const std::string& name) const {
    return std::ranges::any_of(entries_, [&](const Entry& entry) {
      return entry.flags.trailing_command_ != nullptr &&
             entry.flags.command_->check_name(name);
    });
  }

  // Returns the trailing command. CLI11 sees nothing from its "--" on.
  std::vector<std::string> parse(int argc, char** argv) {
    const std::vector<std::string> words(argv, argv + argc);
    const auto dashes = argc > 1 && takes_trailing_command(words[1])
                            ? std::ranges::find(words, "--")
                            : words.end();
    app_.parse(static_cast<int>(dashes - words.begin()), argv);
    std::vector<std::string> trailing = app_.remaining(true);
    if (!trailing.empty() && trailing.front().starts_with('-')) {
      throw CLI::ExtrasError({trailing.front()});
    }
    // A "--" that follows the program's name is one of its arguments.
    const bool is_separator = trailing.empty() && dashes != words.end();
    trailing.insert(trailing.end(), is_separator ? dashes + 1 : dashes,
                    words.end());
    return trailing;
  }

  CLI::App app_{
      "Tells which line of a running Python or PyTorch job is to blame.",
      "gpuprof"};
  std::vector<Entry> entries_;
};

int run_command_line(std::span<const Command> commands, int argc, char** argv) {
  return CommandLine(commands).run(argc, argv);
}

}  // namespace gpuprof::cli
