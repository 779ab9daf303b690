#include "cli/fleet/hosts/hosts.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::cli {
namespace {

constexpr std::size_t kMaxHosts = 1 << 16;

Error bad_host(std::string_view text, std::string_view why) {
  return {
      ErrorCode::kUsage, fmt::format("'{}' {}", text, why),
      "write hosts such as node7, 'node[01-16,20]', 10.0.0.5:1779 or '[::1]'"};
}

bool is_ipv6(std::string_view text) {
  // inet_pton() would stop at a NUL, and is not shown the zone.
  if (text != printable(text)) return false;
  in6_addr address{};
  const std::string without_zone(text.substr(0, text.find('%')));
  return ::inet_pton(AF_INET6, without_zone.c_str(), &address) == 1;
}

// At commas and blanks that are outside brackets.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  std::size_t begin = 0;
  bool in_brackets = false;
  for (std::size_t at = 0; at <= list.size(); ++at) {
    const char c = at < list.size() ? list[at] : '\n';
    in_brackets = c == '[' || (in_brackets && c != ']' && c != '\n');
    if (in_brackets || std::string_view(", \t\r\n").find(c) == list.npos) {
      continue;
    }
    if (at > begin) items.push_back(list.substr(begin, at - begin));
    begin = at + 1;
  }
  return items;
}

// "08-10,12" gives 08, 09, 10 and 12.
std::vector<std::string> numbers_in(std::string_view ranges,
                                    std::string_view item) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(ranges, ", ")) {
    const std::string_view low = range.substr(0, range.find('-'));
    const auto first = parse_integer<std::uint32_t>(low);
    const auto last =
        low == range
            ? first
            : parse_integer<std::uint32_t>(range.substr(low.size() + 1));
    if (!first || !last || *last < *first) {
      throw bad_host(
          item,
          fmt::format("has the range '{}', which does not count up", range));
    }
    for (std::uint64_t i = *first; i <= *last && numbers.size() <= kMaxHosts;
         ++i) {
      numbers.push_back(fmt::format("{:0{}}", i, low.size()));
    }
  }
  if (numbers.empty()) throw bad_host(item, "has empty brackets");
  return numbers;
}

std::vector<std::string> expand(std::string_view item) {
  std::vector<std::string> names = {""};
  for (std::string_view rest = item; !rest.empty();) {
    const std::size_t open = std::min(rest.find('['), rest.size());
    const std::size_t close = rest.find(']', open);
    for (std::string& name : names) name += rest.substr(0, open);
    if (open == rest.size()) break;
    if (close == rest.npos) throw bad_host(item, "lacks a ']'");
    const auto numbers =
        numbers_in(rest.substr(open + 1, close - open - 1), item);
    if (names.size() * numbers.size() > kMaxHosts) {
      throw bad_host(item, fmt::format("names more than {} hosts", kMaxHosts));
    }
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  return names;
}

int port_of(std::string_view suffix, std::string_view item) {
  if (suffix.empty()) return 0;
  const auto port = suffix.starts_with(':')
                        ? parse_integer<std::uint16_t>(suffix.substr(1))
                        : std::nullopt;
  if (!port || *port == 0) {
    throw bad_host(item, "has no port from 1 to 65535 after its name");
  }
  return *port;
}

std::vector<Host> hosts_of(std::string_view item) {
  if (is_ipv6(item)) return {{std::string(item)}};
  if (const std::size_t close = item.find(']');
      item.starts_with('[') && close != item.npos &&
      is_ipv6(item.substr(1, close - 1))) {
    return {{std::string(item.substr(1, close - 1)),
             port_of(item.substr(close + 1), item)}};
  }
  std::vector<Host> hosts;
  for (const std::string& text : expand(item)) {
    const std::string name = text.substr(0, text.find(':'));
    const bool is_name = std::ranges::all_of(name, [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
    });
    if (!is_name || name.empty() || name.starts_with('-') ||
        name.starts_with('.')) {
      throw bad_host(item, "is no host name");
    }
    hosts.push_back(
        {name, port_of(std::string_view(text).substr(name.size()), item)});
  }
  return hosts;
}

}  // namespace

void drop_repeats(std::vector<Host>& hosts) {
  std::set<Host> seen;
  std::erase_if(hosts,
                [&](const Host& host) { return !seen.insert(host).second; });
}

std::vector<Host> parse_hosts(std::string_view list) {
  std::vector<Host> hosts;
  for (const std::string_view item : items_of(list)) {
    std::ranges::move(hosts_of(item), std::back_inserter(hosts));
    if (hosts.size() > kMaxHosts) {
      throw bad_host(item, fmt::format("makes more than {} hosts", kMaxHosts));
    }
  }
  if (hosts.empty()) throw bad_host(list, "names no host");
  drop_repeats(hosts);
  return hosts;
}

}  // namespace gpuprof::cli
