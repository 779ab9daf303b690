// What commands need of CLI11. Its header takes many seconds to compile, so
// only parser.cpp includes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/commands/parser/exit_status.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace gpuprof::cli {

// A heading in --help, for flags that exist so that py-spy's commands work.
inline constexpr const char* kPySpyGroup = "As in py-spy";

// A flag or positional argument that has just been declared.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag group(const std::string& heading) const;
  Flag type_name(const std::string& name) const;
  Flag required() const;
  Flag one_of(const std::vector<std::string>& choices) const;
  // `other` is the name of a flag that was declared earlier.
  Flag excludes(const std::string& other) const;
  // For positional arguments that have a callback.
  Flag at_most_once() const;
  Flag any_number() const;

 private:
  CLI::Option* option_;
};

// The flags of one command. They are listed in --help, and their callbacks run,
// in the order of declaration. A name without a dash is a positional argument.
// The variables must outlive the parsing.
class FlagSet {
 public:
  using Text = const std::string&;

  explicit FlagSet(CLI::App& command) : command_(&command) {}

  // Flags without a value.
  Flag flag(Text names, Text help, bool& variable);
  Flag flag(Text names, Text help, const std::function<void()>& on_flag);
  // One that is accepted, and changes nothing.
  Flag ignored_flag(Text names, Text help) {
    return flag(names, help, [] {});
  }

  Flag option(Text names, Text help, std::string& variable);
  Flag option(Text names, Text help, std::uint32_t& variable);
  Flag option(Text names, Text help, std::vector<std::string>& variable);
  // `on_value` sees every occurrence, so the last one wins unless it collects
  // them. It may throw Error.
  Flag option(Text names, Text type_name, Text help,
              const std::function<void(Text)>& on_value);

  // Takes a program and its arguments from the end of the command line, with or
  // without "--" before them.
  void trailing_command(std::vector<std::string>& words);

  // For rules about several flags. `check` runs once all are parsed, and only
  // if this is the chosen command. It may throw Error.
  void after_parsing(std::function<void()> check);

 private:
  friend class CommandLine;

  CLI::App* command_;
  std::vector<std::string>* trailing_command_ = nullptr;
  std::vector<std::function<void()>> checks_;
};

struct Usage {
  std::string name;
  std::string alias = {};
  std::string summary;
  std::vector<std::string> examples;  // Whole lines.
  bool allows_flags_before_name = false;
};

struct Command {
  // `Flags` holds the command's parsed flags, and has declare(FlagSet&).
  // `function` returns the exit status, or throws Error.
  template <typename Flags>
  Command(Usage help, int (*function)(const Flags&)) : usage(std::move(help)) {
    const auto flags = std::make_shared<Flags>();
    declare = [flags](FlagSet& set) { flags->declare(set); };
    run = [flags, function] { return function(*flags); };
  }

  Usage usage;
  std::function<void(FlagSet&)> declare;
  std::function<int()> run;
};

// Parses the arguments, runs the chosen command, and returns its exit status.
// Throws Error.
int run_command_line(std::span<const Command> commands, int argc, char** argv);

}  // namespace gpuprof::cli
