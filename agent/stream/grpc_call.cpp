#include "agent/stream/grpc_call.h"

#include <arpa/inet.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <tuple>

// nghttp2's stderr. See CMakeLists.txt.
extern "C" {
[[gnu::visibility("default")]] extern std::FILE* __real_stderr;
std::FILE* __wrap_stderr = __real_stderr;
}

namespace gpuprof::agent {
namespace {

// A flag for compression, then the length.
constexpr std::size_t kPrefixSize = 5;
constexpr std::size_t kMaxInput = 64 << 10;

nghttp2_nv header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(),
          NGHTTP2_NV_FLAG_NONE};
}

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

struct GrpcCall::Callbacks {
  static GrpcCall& of(void* data) { return *static_cast<GrpcCall*>(data); }

  static ssize_t write(nghttp2_session* /*session*/, const std::uint8_t* bytes,
                       std::size_t size, int /*flags*/, void* data) {
    const ssize_t written =
        ::send(of(data).socket_, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (written >= 0) return written;
    return errno == EAGAIN || errno == EINTR ? NGHTTP2_ERR_WOULDBLOCK
                                             : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int on_header(nghttp2_session* /*session*/,
                       const nghttp2_frame* /*frame*/, const std::uint8_t* name,
                       std::size_t name_size, const std::uint8_t* value,
                       std::size_t value_size, std::uint8_t /*flags*/,
                       void* data) {
    if (text_of(name, name_size) == ":path") {
      of(data).method_matches_ = text_of(value, value_size) == of(data).method_;
    }
    return 0;
  }

  static int on_data(nghttp2_session* /*session*/, std::uint8_t /*flags*/,
                     std::int32_t stream, const std::uint8_t* bytes,
                     std::size_t size, void* data) {
    GrpcCall& call = of(data);
    if (stream != call.stream_ || !call.method_matches_) return 0;
    // Within its capacity, so that nothing is thrown through nghttp2.
    if (size > call.input_.capacity() - call.input_.size()) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    call.input_ += text_of(bytes, size);
    return 0;
  }

  static int on_frame(nghttp2_session* session, const nghttp2_frame* frame,
                      void* data) {
    GrpcCall& call = of(data);
    const nghttp2_frame_hd& head = frame->hd;
    if (head.type != NGHTTP2_HEADERS && head.type != NGHTTP2_DATA) return 0;
    if (call.stream_ == 0) {
      call.stream_ = head.stream_id;
      if (!call.method_matches_) call.status_ = kUnimplemented;
      const std::array headers = {header(":status", "200"),
                                  header("content-type", "application/grpc")};
      const nghttp2_data_provider provider{.source = {},
                                           .read_callback = provide};
      nghttp2_submit_response(session, call.stream_, headers.data(),
                              headers.size(), &provider);
    }
    if (head.stream_id != call.stream_) return NGHTTP2_ERR_CALLBACK_FAILURE;
    if ((head.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
      call.caller_finished_ = true;
    }
    return 0;
  }

  static ssize_t provide(nghttp2_session* session, std::int32_t stream,
                         std::uint8_t* into, std::size_t room,
                         std::uint32_t* flags, nghttp2_data_source* /*source*/,
                         void* data) {
    GrpcCall& call = of(data);
    if (call.has_unsent()) {
      const std::size_t size =
          call.output_.copy(reinterpret_cast<char*>(into), room, call.sent_);
      call.sent_ += size;
      return static_cast<ssize_t>(size);
    }
    if (!call.status_) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    const std::string status = std::to_string(*call.status_);
    const nghttp2_nv trailer = header("grpc-status", status);
    nghttp2_submit_trailer(session, stream, &trailer, 1);
    return 0;
  }

  static int on_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                     void* data) {
    if (frame->hd.type == NGHTTP2_HEADERS &&
        (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
      of(data).over_ = true;
    }
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, std::int32_t /*stream*/,
                      std::uint32_t /*error*/, void* data) {
    of(data).over_ = true;
    return 0;
  }
};

GrpcCall::GrpcCall(PrivateFd connection, std::string method)
    : connection_(std::move(connection)), method_(std::move(method)) {
  input_.reserve(kMaxInput);
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  nghttp2_session_callbacks_set_send_callback(callbacks, Callbacks::write);
  nghttp2_session_callbacks_set_on_header_callback(callbacks,
                                                   Callbacks::on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks,
                                                            Callbacks::on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks,
                                                       Callbacks::on_frame);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks,
                                                       Callbacks::on_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks,
                                                         Callbacks::on_close);
  const int result = nghttp2_session_server_new(&session_, callbacks, this);
  nghttp2_session_callbacks_del(callbacks);
  if (result != 0) throw std::bad_alloc();
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, nullptr, 0);
}

GrpcCall::~GrpcCall() { nghttp2_session_del(session_); }

void GrpcCall::receive() {
  std::array<std::uint8_t, 4096> bytes;
  const ssize_t size =
      ::recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (size <= 0 || nghttp2_session_mem_recv(session_, bytes.data(), size) < 0) {
    disconnect();
  }
}

void GrpcCall::exchange(Nanos timeout) {
  if (!connected_) return sleep_for(timeout);
  const auto state = [this] {
    return std::tuple(input_.size(), caller_finished_, over_, connected_);
  };
  const auto before = state();
  const Nanos deadline = now() + timeout;
  do {
    socket_ = connection_.get();
    if (socket_ < 0 || nghttp2_session_send(session_) != 0) return disconnect();
    const short events =
        POLLIN | (nghttp2_session_want_write(session_) != 0 ? POLLOUT : 0);
    pollfd wanted{socket_, events, 0};
    const timespec left = to_timespec(std::max<Nanos>(0, deadline - now()));
    if (::ppoll(&wanted, 1, &left, nullptr) > 0 && connection_) receive();
  } while (state() == before && now() < deadline);
}

std::optional<std::string> GrpcCall::take_message() {
  if (input_.size() < kPrefixSize || input_[0] != 0) return std::nullopt;
  std::uint32_t size = 0;
  std::memcpy(&size, &input_[1], sizeof size);
  size = ntohl(size);
  if (input_.size() - kPrefixSize < size) return std::nullopt;
  std::string message = input_.substr(kPrefixSize, size);
  input_.erase(0, kPrefixSize + size);
  return message;
}

void GrpcCall::send(const std::function<void(std::string&)>& write) {
  if (over_) return;
  output_.erase(0, sent_);
  sent_ = 0;
  const std::size_t start = output_.size();
  output_.append(kPrefixSize, '\0');
  write(output_);
  const std::uint32_t size = htonl(output_.size() - start - kPrefixSize);
  std::memcpy(&output_[start + 1], &size, sizeof size);
  nghttp2_session_resume_data(session_, stream_);
}

void GrpcCall::finish(Status status) {
  status_ = status;
  nghttp2_session_resume_data(session_, stream_);
}

}  // namespace gpuprof::agent
