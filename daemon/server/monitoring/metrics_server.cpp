#include "daemon/server/monitoring/metrics_server.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>

#include "lib/os/descriptors.h"

namespace gpuprof::server {
namespace {

constexpr int kMaxHeaderBytes = 8 << 10;
constexpr int kIdleSeconds = 10;
constexpr int kHttpForbidden = 403;

// The connections that wait meanwhile cost us nothing.
void stop_accepting_for_a_while(evconnlistener* accepting) {
  constexpr timeval kPause = {.tv_sec = 1, .tv_usec = 0};
  evconnlistener_disable(accepting);
  event_base_once(
      evconnlistener_get_base(accepting), -1, EV_TIMEOUT,
      [](int, short, void* listener) {
        evconnlistener_enable(static_cast<evconnlistener*>(listener));
      },
      accepting, &kPause);
}

}  // namespace

MetricsServer::MetricsServer(const MetricsConfig& config,
                             const CurrentPolicy& policy,
                             std::function<std::string()> text)
    : config_(config),
      policy_(policy),
      text_(std::move(text)),
      listener_(config.endpoint),
      http_(events_ ? evhttp_new(events_.get()) : nullptr) {
  evhttp_bound_socket* bound =
      http_ ? evhttp_accept_socket_with_handle(
                  http_.get(), ::fcntl(listener_.fd(), F_DUPFD_CLOEXEC, 0))
            : nullptr;
  if (bound == nullptr) throw os::OutOfDescriptors();
  accepting_ = evhttp_bound_socket_get_listener(bound);
  evconnlistener_set_error_cb(accepting_, [](evconnlistener* accepting, void*) {
    stop_accepting_for_a_while(accepting);
  });
  evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(http_.get(), kMaxHeaderBytes);
  evhttp_set_max_body_size(http_.get(), 0);
  evhttp_set_timeout(http_.get(), kIdleSeconds);
  evhttp_set_bevcb(
      http_.get(),
      [](event_base*, void* self) {
        return static_cast<MetricsServer*>(self)->open_connection();
      },
      this);
  evhttp_set_cb(
      http_.get(), "/metrics",
      [](evhttp_request* request, void* self) {
        static_cast<MetricsServer*>(self)->answer(request);
      },
      this);
  event_base_once(
      events_.get(), closing_.fd(), EV_READ,
      [](int, short, void* events) {
        event_base_loopbreak(static_cast<event_base*>(events));
      },
      events_.get(), nullptr);
  thread_ = std::jthread([this] {
    ::pthread_setname_np(::pthread_self(), "metrics");
    event_base_dispatch(events_.get());
  });
}

MetricsServer::~MetricsServer() { closing_.set(); }

// Given null, libevent makes a plain one.
bufferevent* MetricsServer::open_connection() {
  // Anyone may connect, and must not take the descriptors that captures need.
  const os::Fd next(::fcntl(listener_.fd(), F_DUPFD_CLOEXEC, 0));
  if (!next || !os::may_keep(next.get(), os::DescriptorUse::kCache)) {
    stop_accepting_for_a_while(accepting_);
  }
  const auto policy = policy_.get();
  SSL* ssl = config_.tls && policy->metrics_tls() != nullptr
                 ? SSL_new(policy->metrics_tls()->get())
                 : nullptr;
  if (ssl == nullptr) return nullptr;
  return bufferevent_openssl_socket_new(
      events_.get(), -1, ssl, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
}

bool MetricsServer::admits(evhttp_request* request) const {
  if (!config_.tls) return true;
  const SSL* ssl =
      bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(
          evhttp_request_get_connection(request)));
  X509* certificate = ssl != nullptr ? SSL_get0_peer_certificate(ssl) : nullptr;
  return certificate != nullptr &&
         policy_.get()->config().clients.contains(name_of(certificate));
}

void MetricsServer::answer(evhttp_request* request) {
  // Each scrape shakes hands anew, and so meets the certificates of its time.
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Connection", "close");
  try {
    if (!admits(request)) {
      return evhttp_send_error(request, kHttpForbidden,
                               "Not listed as a client");
    }
    const std::string text = text_();
    evhttp_add_header(headers, "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data(),
                 text.size());
    evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
  } catch (const std::exception&) {
    evhttp_send_error(request, HTTP_SERVUNAVAIL, nullptr);
  }
}

}  // namespace gpuprof::server
