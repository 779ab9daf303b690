#include "cli/certs/x509.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

using Bio = Owned<BIO, BIO_free>;

// So that a host whose clock is behind takes a new certificate at once.
constexpr int kBackdatedDays = 2;
constexpr int kSerialBits = 127;

void check(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw Error(ErrorCode::kFailed,
              fmt::format("OpenSSL failed: {}", reason ? reason : "no reason"));
}

void add_extension(X509* certificate, X509* issuer, int kind,
                   const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
      X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
  check(extension && X509_add_ext(certificate, extension.get(), -1));
}

void add_extensions(X509* certificate, X509* issuer, const Subject& subject) {
  const auto add = [&](int kind, const std::string& value) {
    add_extension(certificate, issuer, kind, value);
  };
  add(NID_subject_key_identifier, "hash");
  if (subject.role == Role::kAuthority) {
    add(NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    add(NID_key_usage, "critical,keyCertSign,cRLSign");
    return;
  }
  add(NID_authority_key_identifier, "keyid");
  add(NID_basic_constraints, "critical,CA:FALSE");
  add(NID_key_usage, "critical,digitalSignature");
  add(NID_ext_key_usage,
      subject.role == Role::kServer ? "serverAuth" : "clientAuth");
  std::string names;
  for (const std::string& host : subject.hosts) {
    names += fmt::format("{}{}:{}", names.empty() ? "" : ",",
                         is_address(host) ? "IP" : "DNS", host);
  }
  if (!names.empty()) add(NID_subject_alt_name, names);
}

template <typename Result>
Result read_pem(const std::string& path, std::string_view what, auto parse) {
  const auto text = os::read_file(path);
  if (!text) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot read {}: {}", path, errno_text(errno)),
                "put it back, or run this as the user who made it");
  }
  const Bio input(BIO_new_mem_buf(text->data(), text->size()));
  Result result(parse(input.get(), nullptr, nullptr, nullptr));
  if (!result) {
    throw Error(ErrorCode::kFailed,
                fmt::format("{} holds no {} in PEM form", path, what),
                "put the right file back, or delete it to start afresh");
  }
  return result;
}

std::string contents(const Bio& output) {
  char* data = nullptr;
  const std::size_t size = BIO_get_mem_data(output.get(), &data);
  return {data, size};
}

}  // namespace

Key make_key() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  check(key != nullptr);
  return key;
}

Certificate certify(const Subject& subject, EVP_PKEY* key,
                    const Identity* issuer, std::uint32_t days) {
  Certificate certificate(X509_new());
  X509* made = certificate.get();
  X509* signer = issuer ? issuer->certificate.get() : made;
  const Owned<BIGNUM, BN_free> serial(BN_new());
  // A server is known by its hosts, so its name may be cut.
  const std::string name = subject.name.substr(0, ub_common_name);
  check(
      made && serial && X509_set_version(made, X509_VERSION_3) &&
      BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
      BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(made)) &&
      X509_NAME_add_entry_by_NID(
          X509_get_subject_name(made), NID_commonName, MBSTRING_UTF8,
          reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) &&
      X509_set_issuer_name(made, X509_get_subject_name(signer)) &&
      X509_time_adj_ex(X509_getm_notBefore(made), -kBackdatedDays, 0,
                       nullptr) &&
      X509_time_adj_ex(X509_getm_notAfter(made), days, 0, nullptr) &&
      X509_set_pubkey(made, key));
  const ASN1_TIME* latest = X509_get0_notAfter(signer);
  if (ASN1_TIME_compare(X509_get0_notAfter(made), latest) > 0) {
    check(X509_set1_notAfter(made, latest));
  }
  add_extensions(made, signer, subject);
  check(X509_sign(made, issuer ? issuer->key.get() : key, EVP_sha256()) > 0);
  return certificate;
}

Key read_key(const std::string& path) {
  return read_pem<Key>(path, "private key", PEM_read_bio_PrivateKey);
}

Certificate read_certificate(const std::string& path) {
  return read_pem<Certificate>(path, "certificate", PEM_read_bio_X509);
}

std::string to_pem(EVP_PKEY* key) {
  const Bio output(BIO_new(BIO_s_mem()));
  check(PEM_write_bio_PrivateKey(output.get(), key, nullptr, nullptr, 0,
                                 nullptr, nullptr));
  return contents(output);
}

std::string to_pem(X509* certificate) {
  const Bio output(BIO_new(BIO_s_mem()));
  check(PEM_write_bio_X509(output.get(), certificate));
  return contents(output);
}

bool is_address(const std::string& host) {
  in6_addr address{};
  return ::inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         ::inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

Role role_of(X509* certificate) {
  if (X509_check_ca(certificate) != 0) return Role::kAuthority;
  return (X509_get_extended_key_usage(certificate) & XKU_SSL_SERVER) != 0
             ? Role::kServer
             : Role::kClient;
}

std::vector<std::string> hosts_of(X509* certificate) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(
          certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> hosts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), i);
    if (name->type == GEN_DNS) {
      const ASN1_STRING* text = name->d.dNSName;
      hosts.emplace_back(text->data, text->data + text->length);
    } else if (name->type == GEN_IPADD) {
      const ASN1_STRING* bytes = name->d.iPAddress;
      std::array<char, INET6_ADDRSTRLEN> text{};
      ::inet_ntop(bytes->length == sizeof(in6_addr) ? AF_INET6 : AF_INET,
                  bytes->data, text.data(), text.size());
      hosts.emplace_back(text.data());
    }
  }
  return hosts;
}

std::string last_day_of(X509* certificate) {
  std::tm end{};
  check(ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end));
  return fmt::format("{}-{:02}-{:02}", end.tm_year + 1900, end.tm_mon + 1,
                     end.tm_mday);
}

}  // namespace gpuprof::cli
