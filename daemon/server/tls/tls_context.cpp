#include "daemon/server/tls/tls_context.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <array>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::server {
namespace {

constexpr int kWarningDays = 30;

int choose_http2(SSL* /*ssl*/, const unsigned char** chosen,
                 unsigned char* chosen_size, const unsigned char* offered,
                 unsigned int offered_size, void* /*argument*/) {
  static constexpr std::array<unsigned char, 3> kHttp2 = {2, 'h', '2'};
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                               kHttp2.data(), kHttp2.size(), offered,
                               offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

void check_loaded(bool loaded, const NamedFile& file, std::string_view as,
                  std::string fix) {
  if (loaded) return;
  const std::string reason = tls_failure();
  throw Error(ErrorCode::kFailed,
              fmt::format("{}: cannot use {} as {}: {}", file.place, file.path,
                          as, reason),
              std::move(fix));
}

void free_list(STACK_OF(X509) * list) { sk_X509_free(list); }

}  // namespace

std::string name_of(X509* certificate) {
  const X509_NAME* subject = X509_get_subject_name(certificate);
  const int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (at < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, at) >= 0) {
    return {};
  }
  unsigned char* text = nullptr;
  const int size = ASN1_STRING_to_UTF8(
      &text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
  std::string name(text, text + std::max(size, 0));
  OPENSSL_free(text);
  return name;
}

std::string tls_failure() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return errno_text(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason ? reason : "the connection was lost";
}

TlsContext::TlsContext(const TlsFiles& config, Use use)
    : context_(SSL_CTX_new(TLS_method())) {
  const bool is_client = use == Use::kOtlpClient;
  const char* command =
      is_client ? "`gpuprof certs client HOST`" : "`gpuprof certs server HOST`";
  SSL_CTX* context = get();
  if (!context) {
    throw Error(ErrorCode::kFailed, "cannot start TLS: " + tls_failure());
  }
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
  // A resumed session would skip the check of the certificate.
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION |
                                   SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
  if (use == Use::kControl) {
    SSL_CTX_set_alpn_select_cb(context, choose_http2, nullptr);
  } else {
    SSL_CTX_set_verify(
        context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  // Otherwise OpenSSL would ask the terminal for a key's password.
  SSL_CTX_set_default_passwd_cb(context,
                                [](char*, int, int, void*) { return 0; });

  check_loaded(SSL_CTX_load_verify_file(context, config.ca.path.c_str()) == 1,
               config.ca, "the authority's certificate",
               "copy ca.crt there, from the folder of `gpuprof certs init`");
  check_loaded(SSL_CTX_use_certificate_chain_file(
                   context, config.certificate.path.c_str()) == 1,
               config.certificate, "this host's certificate",
               fmt::format("copy the HOST.crt of {} there", command));
  check_loaded(
      SSL_CTX_use_PrivateKey_file(context, config.key.path.c_str(),
                                  SSL_FILETYPE_PEM) == 1 &&
          SSL_CTX_check_private_key(context) == 1,
      config.key, "the key of " + config.certificate.path,
      fmt::format("copy the HOST.key of {} there; it must have no passphrase",
                  command));
  if (is_client) return;
  if (X509_check_purpose(SSL_CTX_get0_certificate(context),
                         X509_PURPOSE_SSL_SERVER, 0) != 1) {
    throw Error(ErrorCode::kFailed,
                fmt::format("{}: {} is not a server's certificate",
                            config.certificate.place, config.certificate.path),
                "make one with `gpuprof certs server HOST`");
  }
  look_for_trouble(config);
}

void TlsContext::look_for_trouble(const TlsFiles& config) {
  const X509* own = SSL_CTX_get0_certificate(get());
  int days = 0;
  int seconds = 0;
  ASN1_TIME_diff(&days, &seconds, nullptr, X509_get0_notAfter(own));
  if (days < kWarningDays) {
    warnings_.push_back(fmt::format(
        "{} {}; renew it with `gpuprof certs server`", config.certificate.path,
        days < 0 || seconds < 0
            ? "has expired"
            : fmt::format("expires within {} days", kWarningDays)));
  }
  struct stat status {};
  if (::stat(config.key.path.c_str(), &status) == 0 &&
      (status.st_mode & S_IROTH) != 0) {
    warnings_.push_back(
        fmt::format("anyone may read {}; chmod it to 600", config.key.path));
  }
}

const char* TlsContext::find_fault(const Chain& chain) const {
  const Owned<STACK_OF(X509), free_list> presented(sk_X509_new_null());
  for (const auto& certificate : chain) {
    sk_X509_push(presented.get(), certificate.get());
  }
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  if (chain.empty() || !check ||
      X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(get()),
                          chain.front().get(), presented.get()) != 1 ||
      X509_STORE_CTX_set_default(check.get(), "ssl_client") != 1) {
    return "it cannot be checked";
  }
  if (X509_verify_cert(check.get()) == 1) return nullptr;
  ERR_clear_error();
  return X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get()));
}

}  // namespace gpuprof::server
