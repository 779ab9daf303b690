// Turns the text of an option into its value. Each throws a usage Error that
// names the option.
#pragma once

#include <string>
#include <vector>

#include "lib/analysis/query/rows.h"
#include "lib/control/limits.h"

namespace gpuprof::cli {

// "5", "1.5s", "200ms", "2m" or "1h".
Nanos parse_duration(std::string_view option, std::string_view text);

// A number within `limits`, which `unit` may follow.
double parse_number(std::string_view option, std::string_view text,
                    std::string_view unit, control::Limits limits);

// Nanoseconds since 1970, from "14:30", "2026-01-31T14:30:00Z", "+30s", or
// seconds or milliseconds since 1970.
Nanos parse_time(std::string_view option, std::string_view text);

// A whole number from 1 to a million.
std::uint32_t parse_count(std::string_view option, std::string_view text);

// "4242,4243".
std::vector<int> parse_pids(std::string_view option, std::string_view text);

// "0,4-7".
std::vector<int> parse_ranks(std::string_view option, std::string_view text);

analysis::Metric parse_metric(std::string_view text);
std::string parse_pool(std::string_view text);
bool parse_is_by_total(std::string_view text);
analysis::Grouping parse_grouping(std::string_view text);

}  // namespace gpuprof::cli
