// How things are put in text for a terminal. Every result is printable.
#pragma once

#include <map>
#include <string>

#include "lib/analysis/query/view.h"
#include "lib/base/error.h"

namespace gpuprof::report {

std::string percent(std::uint64_t part, std::uint64_t whole);

// A value of the view's metric, with its unit.
std::string amount_text(const analysis::View& view, std::uint64_t value);

// The rate that was reached, and the one asked for if that is far off.
std::string rate_text(const profile::Profile& profile);

// "1 thread", "2 threads".
std::string counted(std::uint64_t count, std::string_view one,
                    std::string_view many = {});

// "rank 3" or "process 4242".
std::string short_name(const profile::Process& process);

// Like label(), with qualified names and short paths.
std::string describe(const profile::Frame& frame);
std::string describe_python(const profile::Frame& frame, std::string_view path);

std::string describe(const profile::State& state);
std::string describe(const profile::Process& process);
std::string describe(const profile::Thread& thread);

// "running 80%, blocked in futex 20%".
std::string describe(const std::map<profile::State, std::uint64_t>& states);

std::string command_line(const profile::Process& process);

// These go to the standard error.
void print_error(const Error& error);
void print_note(std::string_view text);

// Says how to get events, if the view is of a kind that the capture lacks.
void warn_if_no_events(const analysis::View& view);

// Returns whether one of them says that a target failed.
bool print_warnings(const std::vector<profile::Notice>& notices);

}  // namespace gpuprof::report
