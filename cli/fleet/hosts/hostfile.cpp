#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/fleet/hosts/hosts.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

// MPICH writes "node:8" for eight processes.
constexpr int kLowestPort = 1024;

void replace_all(std::string& text, std::string_view from,
                 std::string_view to) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find(from, done)) != text.npos;
       done = at + from.size()) {
    result.append(text, done, at - done).append(to);
  }
  text = std::move(result.append(text, done));
}

// Undoes what editors and spreadsheets do. Host names are ASCII, so UTF-16 has
// only its zeros to lose.
std::string as_plain_text(std::string text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text.erase(0, 2);
    std::erase(text, '\0');
  }
  replace_all(text, "\r\n", "\n");
  replace_all(text, "\r", "\n");
  for (const char* blank : {"\xEF\xBB\xBF", "\xE2\x80\x8B", "\xC2\xA0", "\xA0",
                            "\x1A", "\"", "'", ";"}) {
    replace_all(text, blank, " ");
  }
  return text;
}

std::string hosts_in(std::string_view line) {
  std::string list;
  bool is_value = false;
  const auto words = split(line.substr(0, line.find('#')), " \t");
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i];
    const bool is_key = i + 1 < words.size() && words[i + 1].starts_with('=');
    // Such as "slots=8", or the count in PBS's "node 8".
    const bool is_setting = std::exchange(is_value, word.ends_with('=')) ||
                            is_key || word.find('=') != word.npos ||
                            (i > 0 && parse_integer<int>(word));
    if (is_setting) continue;
    word.remove_prefix(word.find('@') + 1);
    list += fmt::format("{} ", word);
  }
  return list.find_first_not_of(", ") == list.npos ? "" : list;
}

}  // namespace

std::vector<Host> read_hostfile(const std::string& path) {
  const auto bytes = os::read_file(path == "-" ? "/dev/stdin" : path);
  if (!bytes) {
    throw Error(ErrorCode::kUsage,
                fmt::format("cannot read {}: {}", path, errno_text(errno)),
                "pass --hostfile with a file that has a host on each line");
  }
  const std::string text = as_plain_text(*bytes);
  std::vector<Host> hosts;
  int number = 0;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    ++number;
    const std::string list =
        hosts_in(std::string_view(text).substr(at, end - at));
    if (list.empty()) continue;
    try {
      std::ranges::move(parse_hosts(list), std::back_inserter(hosts));
    } catch (const Error& error) {
      throw Error(error.code(),
                  fmt::format("{}:{}: {}", path, number, error.cause()),
                  error.fix());
    }
  }
  if (hosts.empty()) {
    throw Error(ErrorCode::kUsage, path + " names no host",
                "write a host on each line");
  }
  for (Host& host : hosts) {
    if (host.port < kLowestPort) host.port = 0;
  }
  drop_repeats(hosts);
  return hosts;
}

}  // namespace gpuprof::cli
