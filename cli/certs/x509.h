// Keys and certificates, by OpenSSL. Each function throws Error.
#pragma once

#include <openssl/x509.h>

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/owned.h"

namespace gpuprof::cli {

using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;

enum class Role { kAuthority, kServer, kClient };

struct Subject {
  Role role;
  std::string name;
  std::vector<std::string> hosts = {};  // A server's names and addresses.
};

struct Identity {
  Key key;
  Certificate certificate;
};

Key make_key();

// Signs itself if there is no `issuer`, and otherwise never outlasts it.
Certificate certify(const Subject& subject, EVP_PKEY* key,
                    const Identity* issuer, std::uint32_t days);

Key read_key(const std::string& path);
Certificate read_certificate(const std::string& path);
std::string to_pem(EVP_PKEY* key);
std::string to_pem(X509* certificate);

bool is_address(const std::string& host);
Role role_of(X509* certificate);
std::vector<std::string> hosts_of(X509* certificate);
std::string last_day_of(X509* certificate);  // "2031-05-17".

}  // namespace gpuprof::cli
