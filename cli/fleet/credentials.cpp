#include "cli/fleet/credentials.h"

#include <fmt/core.h>
#include <openssl/pem.h>

#include <cstdlib>
#include <memory>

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
    // Without this callback, OpenSSL would prompt for a passphrase.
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

}  // namespace gpuprof::cli
