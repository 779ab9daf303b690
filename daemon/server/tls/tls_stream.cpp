#include "daemon/server/tls/tls_stream.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "lib/base/error.h"
#include "lib/base/text.h"

namespace gpuprof::server {
namespace {

constexpr Nanos kHandshakeTime = 20 * kSecond;
// How long a peer has to read our last bytes.
constexpr Nanos kPartingTime = 2 * kSecond;
constexpr std::size_t kRecordBytes = 16 << 10;

// False if `dismissed` became readable or the deadline passed.
bool await(int fd, short events, int dismissed, Nanos deadline) {
  std::array<pollfd, 2> watched = {{{fd, events, 0}, {dismissed, POLLIN, 0}}};
  const Nanos left = deadline - now();
  const timespec timeout = to_timespec(left);
  return left > 0 &&
         ::ppoll(watched.data(), watched.size(), &timeout, nullptr) != 0 &&
         watched[1].revents == 0;
}

}  // namespace

// Bytes on their way in one direction.
struct TlsStream::Buffer {
  std::array<char, kRecordBytes> bytes;
  std::string_view unsent;
};

TlsStream::TlsStream(const TlsContext& context, os::Fd socket, int dismissed)
    : socket_(std::move(socket)),
      dismissed_(dismissed),
      ssl_(SSL_new(context.get())) {
  if (!ssl_ || SSL_set_fd(ssl_.get(), socket_.get()) != 1) {
    throw Error(ErrorCode::kFailed, tls_failure());
  }
  SSL_set_app_data(ssl_.get(), this);
  SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                 note_name);
  // A delayed reply would spoil the measurement of clock offsets.
  const int on = 1;
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

// A failed handshake keeps no certificate, so the log's name is taken here.
int TlsStream::note_name(int verified, X509_STORE_CTX* check) {
  const auto* ssl = static_cast<SSL*>(
      X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()));
  static_cast<TlsStream*>(SSL_get_app_data(ssl))->claimed_name_ =
      name_of(X509_STORE_CTX_get0_cert(check)).substr(0, ub_common_name);
  return verified;
}

// After a call of OpenSSL's that did not succeed.
TlsStream::Step TlsStream::wait_for_peer(int result) const {
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return {.peer = POLLIN};
  if (error == SSL_ERROR_WANT_WRITE) return {.peer = POLLOUT};
  return {.closed = true};
}

bool TlsStream::shake_hands() {
  const Nanos deadline = now() + kHandshakeTime;
  for (int result = 0; (result = SSL_accept(ssl_.get())) != 1;) {
    const short event = wait_for_peer(result).peer;
    if (event != 0 && await(socket_.get(), event, dismissed_, deadline)) {
      continue;
    }
    if (BIO_number_read(SSL_get_rbio(ssl_.get())) == 0) return false;
    throw Error(ErrorCode::kDenied,
                event == 0 ? explain_failure() : "its handshake took too long");
  }
  chain_.emplace_back(SSL_get1_peer_certificate(ssl_.get()));
  STACK_OF(X509)* issuers = SSL_get_peer_cert_chain(ssl_.get());
  for (int i = 0; i < sk_X509_num(issuers); ++i) {
    X509* issuer = sk_X509_value(issuers, i);
    if (X509_up_ref(issuer) == 1) chain_.emplace_back(issuer);
  }
  return true;
}

std::string TlsStream::explain_failure() {
  const int reason = ERR_GET_REASON(ERR_peek_error());
  const std::string failure = tls_failure();
  const auto certificate = [&](std::string_view fault) {
    return fmt::format("its certificate '{}' {}", printable(claimed_name_),
                       fault);
  };
  switch (const long verdict = SSL_get_verify_result(ssl_.get())) {
    case X509_V_OK:
      break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return certificate("has expired");
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return certificate("is not valid yet, by this host's clock");
    case X509_V_ERR_INVALID_PURPOSE:
      return certificate("is not a client's");
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return certificate("is from another authority");
    default:
      return certificate(fmt::format("is not valid: {}",
                                     X509_verify_cert_error_string(verdict)));
  }
  if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
    return "it has no certificate";
  }
  if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_HTTP_REQUEST) {
    return "it does not speak TLS";
  }
  return "its handshake failed: " + failure;
}

// Closing with bytes unread would reset the connection, and the peer could
// lose our last bytes, such as the reason for a refusal.
TlsStream::~TlsStream() {
  ::shutdown(socket_.get(), SHUT_WR);
  const Nanos deadline = now() + kPartingTime;
  std::array<char, kRecordBytes> ignored;
  while (await(socket_.get(), POLLIN, dismissed_, deadline) &&
         ::recv(socket_.get(), ignored.data(), ignored.size(), 0) > 0) {
  }
}

TlsStream::Step TlsStream::carry_in(Buffer& buffer, int plain) {
  if (buffer.unsent.empty()) {
    const int size =
        SSL_read(ssl_.get(), buffer.bytes.data(), buffer.bytes.size());
    if (size <= 0) return wait_for_peer(size);
    buffer.unsent = {buffer.bytes.data(), static_cast<std::size_t>(size)};
  }
  const ssize_t sent =
      ::send(plain, buffer.unsent.data(), buffer.unsent.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return {.plain = POLLOUT};
  // If gRPC has closed, carry_out() still has its last bytes to deliver.
  if (sent < 0) return {.plain = POLLRDHUP};
  buffer.unsent.remove_prefix(sent);
  return {.moved = true};
}

TlsStream::Step TlsStream::carry_out(Buffer& buffer, int plain) {
  if (buffer.unsent.empty()) {
    const ssize_t size =
        ::recv(plain, buffer.bytes.data(), buffer.bytes.size(), 0);
    if (size < 0 && errno == EAGAIN) return {.plain = POLLIN};
    if (size <= 0) {
      SSL_shutdown(ssl_.get());
      return {.closed = true};
    }
    buffer.unsent = {buffer.bytes.data(), static_cast<std::size_t>(size)};
  }
  const int sent =
      SSL_write(ssl_.get(), buffer.unsent.data(), buffer.unsent.size());
  if (sent <= 0) return wait_for_peer(sent);
  buffer.unsent.remove_prefix(sent);
  return {.moved = true};
}

void TlsStream::relay(int plain) {
  Buffer inward;
  Buffer outward;
  std::optional<Nanos> deadline;  // Once `plain` has closed.
  while (!deadline || now() < *deadline) {
    const Step in = carry_in(inward, plain);
    if (in.closed) break;
    const Step out = carry_out(outward, plain);
    if (out.closed) break;
    if (in.moved || out.moved) continue;

    std::array<pollfd, 2> watched = {
        {{socket_.get(), static_cast<short>(in.peer | out.peer), 0},
         {deadline ? -1 : plain, static_cast<short>(in.plain | out.plain), 0}}};
    ::poll(watched.data(), watched.size(),
           deadline ? kPartingTime / kMillisecond : -1);
    if ((watched[0].revents & (POLLERR | POLLHUP)) != 0) break;
    if ((watched[1].revents & POLLHUP) != 0) deadline = now() + kPartingTime;
  }
  ERR_clear_error();
  ::shutdown(plain, SHUT_RDWR);
}

}  // namespace gpuprof::server
