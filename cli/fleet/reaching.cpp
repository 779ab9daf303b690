#include "cli/fleet/reaching.h"

#include <fmt/core.h>
#include <netdb.h>
#include <openssl/pem.h>

#include <array>
#include <map>
#include <set>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

constexpr const char* kHowToGetOne =
    "TCP needs --ca, --cert and --key, or GPUPROF_CA, GPUPROF_CERT and "
    "GPUPROF_KEY; `gpuprof certs` makes them";

struct PemFile {
  std::string path;
  std::string text;

  PemFile(std::string given, const char* flag, const char* variable)
      : path(std::move(given)) {
    if (const char* value = std::getenv(variable);
        path.empty() && value != nullptr) {
      path = value;
    }
    if (path.empty()) {
      throw Error(ErrorCode::kUsage, fmt::format("{} is missing", flag),
                  kHowToGetOne);
    }
    const auto contents = os::read_file(path);
    if (!contents) {
      throw Error(ErrorCode::kFailed,
                  fmt::format("cannot read {}: {}", path, errno_text(errno)),
                  kHowToGetOne);
    }
    text = *contents;
  }

  template <typename T>
  auto parse(T* (*read)(BIO*, T**, pem_password_cb*, void*),
             void (*release)(T*), const char* what) const {
    const std::unique_ptr<BIO, int (*)(BIO*)> input(
        BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
    // Or OpenSSL would ask at the terminal.
    const auto no_passphrase = [](char*, int, int, void*) { return 0; };
    std::unique_ptr<T, void (*)(T*)> object(
        read(input.get(), nullptr, no_passphrase, nullptr), release);
    if (!object) {
      throw Error(ErrorCode::kFailed, fmt::format("{} holds no {}", path, what),
                  kHowToGetOne);
    }
    return object;
  }
};

}  // namespace

// Checked here, since a handshake that fails does not say why.
Credentials read_credentials(const FleetOptions& options) {
  const PemFile authority(options.authority, "--ca", "GPUPROF_CA");
  const PemFile certificate(options.certificate, "--cert", "GPUPROF_CERT");
  const PemFile key(options.key, "--key", "GPUPROF_KEY");
  authority.parse(PEM_read_bio_X509, X509_free, "certificate");
  const auto own =
      certificate.parse(PEM_read_bio_X509, X509_free, "certificate");
  const auto secret = key.parse(PEM_read_bio_PrivateKey, EVP_PKEY_free,
                                "private key without a passphrase");
  if (X509_check_private_key(own.get(), secret.get()) != 1) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format("{} is not the key of {}", key.path, certificate.path),
        "pass the two files that were made together");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(own.get())) < 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("the certificate {} has expired", certificate.path),
                "have it renewed with `gpuprof certs client`");
  }
  return {authority.text, certificate.text, key.text};
}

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
