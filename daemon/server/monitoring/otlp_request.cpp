#include "daemon/server/monitoring/otlp_request.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <fmt/core.h>
#include <openssl/err.h>

#include "daemon/server/monitoring/event_loop.h"
#include "lib/os/descriptors.h"

namespace gpuprof::server {
namespace {

constexpr int kMaxAnswerBytes = 64 << 10;

// Null without TLS.
bufferevent* secure_stream(event_base* events, const TlsContext* tls,
                           const std::string& host) {
  if (tls == nullptr) return nullptr;
  SSL* ssl = SSL_new(tls->get());
  // SSL_set1_host() takes an IP address too.
  bufferevent* stream =
      ssl != nullptr && SSL_set1_host(ssl, host.c_str()) == 1 &&
              SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME,
                       TLSEXT_NAMETYPE_host_name,
                       const_cast<char*>(host.c_str())) == 1
          ? bufferevent_openssl_socket_new(
                events, -1, ssl, BUFFEREVENT_SSL_CONNECTING,
                BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS)
          : nullptr;
  if (stream != nullptr) return stream;
  SSL_free(ssl);
  throw Error(ErrorCode::kFailed, "cannot start TLS: " + tls_failure());
}

std::string why_unanswered(bufferevent* stream) {
  const auto code =
      stream != nullptr ? bufferevent_get_openssl_error(stream) : 0;
  const char* reason = code != 0 ? ERR_reason_error_string(code) : nullptr;
  return reason != nullptr ? reason : "it cannot be reached, or has hung up";
}

}  // namespace

void post_profiles(const OtlpConfig& config, const TlsContext* tls,
                   std::string_view body, Nanos deadline,
                   const std::stop_token& stop) {
  const EventLoop events = new_event_loop();
  if (!events) throw os::OutOfDescriptors();
  bufferevent* stream = secure_stream(events.get(), tls, config.host);
  std::optional<int> status;  // Zero: there was no answer.
  const Owned<evhttp_connection, evhttp_connection_free> connection(
      evhttp_connection_base_bufferevent_new(events.get(), nullptr, stream,
                                             config.host.c_str(), config.port));
  if (!connection) throw os::OutOfDescriptors();
  evhttp_connection_set_max_headers_size(connection.get(), kMaxAnswerBytes);
  evhttp_connection_set_max_body_size(connection.get(), kMaxAnswerBytes);

  evhttp_request* request = evhttp_request_new(
      [](evhttp_request* answer, void* result) {
        *static_cast<std::optional<int>*>(result) =
            answer != nullptr ? evhttp_request_get_response_code(answer) : 0;
      },
      &status);
  if (request == nullptr) throw std::bad_alloc();
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  const bool is_ipv6 = config.host.find(':') != std::string::npos;
  evhttp_add_header(
      headers, "Host",
      fmt::format("{}:{}", is_ipv6 ? "[" + config.host + "]" : config.host,
                  config.port)
          .c_str());
  evhttp_add_header(headers, "Content-Type", "application/x-protobuf");
  evhttp_add_header(headers, "Connection", "close");
  evbuffer_add(evhttp_request_get_output_buffer(request), body.data(),
               body.size());
  if (evhttp_make_request(connection.get(), request, EVHTTP_REQ_POST,
                          config.path.c_str()) != 0) {
    status = 0;
  }
  while (!status && now() < deadline && !stop.stop_requested()) {
    constexpr timeval kSlice = {.tv_sec = 0, .tv_usec = 50'000};
    event_base_loopexit(events.get(), &kSlice);
    event_base_dispatch(events.get());
  }
  if (status && *status / 100 == 2) return;
  throw Error(ErrorCode::kUnavailable,
              !status ? "it took too long"
              : *status == 0
                  ? why_unanswered(stream)
                  : fmt::format("it answered with status {}", *status));
}

}  // namespace gpuprof::server
