#include "cli/fleet/endpoints.h"

#include <fmt/core.h>
#include <netdb.h>

#include <array>
#include <map>
#include <set>

#include "lib/base/error.h"

namespace gpuprof::cli {

std::string label_of(const Host& host) {
  if (host.port == 0) return host.name;
  return host.name.find(':') == host.name.npos
             ? fmt::format("{}:{}", host.name, host.port)
             : fmt::format("[{}]:{}", host.name, host.port);
}

std::vector<Endpoint> resolve(const Host& host, const FleetOptions& options) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int error =
          ::getaddrinfo(host.name.c_str(), nullptr, &hints, &list)) {
    throw Error(
        ErrorCode::kUnavailable,
        fmt::format("cannot find its address: {}", ::gai_strerror(error)),
        "check the name");
  }
  std::map<int, std::set<std::string>> by_family;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(),
                      text.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      by_family[entry->ai_family].insert(text.data());
    }
  }
  ::freeaddrinfo(list);

  // With both families, each host would be there twice.
  const bool is_v4 = by_family.contains(AF_INET);
  const std::set<std::string>& addresses =
      by_family[is_v4 ? AF_INET : AF_INET6];
  const int port = host.port != 0 ? host.port : options.port;
  std::vector<Endpoint> endpoints;
  endpoints.reserve(addresses.size());
  for (const std::string& address : addresses) {
    endpoints.push_back({addresses.size() == 1 ? label_of(host)
                                               : label_of({address, host.port}),
                         {is_v4 ? fmt::format("ipv4:{}:{}", address, port)
                                : fmt::format("ipv6:[{}]:{}", address, port),
                          host.name, options.timeout}});
  }
  return endpoints;
}

}  // namespace gpuprof::cli
