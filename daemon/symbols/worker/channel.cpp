#include "daemon/symbols/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "lib/base/bytes.h"
#include "lib/base/text.h"

namespace gpuprof::symbols::worker {
namespace {

struct Header {
  Kind kind;
  std::uint32_t size;
};

struct alignas(cmsghdr) Control
    : std::array<std::byte, CMSG_SPACE(Channel::kMaxFiles * sizeof(int))> {};

void attach(const std::vector<os::Fd>& files, Control& control,
            msghdr& packet) {
  const std::size_t count = std::min(files.size(), Channel::kMaxFiles);
  if (count == 0) return;
  packet.msg_control = control.data();
  packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
  cmsghdr* rights = CMSG_FIRSTHDR(&packet);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(count * sizeof(int));
  for (std::size_t i = 0; i < count; ++i) {
    const int number = files[i].get();
    std::memcpy(CMSG_DATA(rights) + i * sizeof number, &number, sizeof number);
  }
}

void detach(msghdr& packet, std::vector<os::Fd>& files) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return;
  const auto* data = reinterpret_cast<const std::byte*>(CMSG_DATA(rights));
  for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    files.emplace_back(load<int>(data + at));
  }
  if (files.size() > Channel::kMaxFiles) throw_nonsense();
}

}  // namespace

int Channel::flags() const { return wait_ ? MSG_DONTWAIT : 0; }

void Channel::send(const Message& message) {
  const std::string& body = message.body();
  if (body.size() > kMaxBytes) throw Broken("had too much to say");
  Header header{message.kind(), static_cast<std::uint32_t>(body.size())};
  std::array<iovec, 2> parts = {
      {{&header, sizeof header},
       {const_cast<char*>(body.data()), body.size()}}};
  Control control{};
  msghdr packet{};
  packet.msg_iov = parts.data();
  packet.msg_iovlen = parts.size();
  attach(message.files(), control, packet);

  while (parts[0].iov_len + parts[1].iov_len > 0) {
    ssize_t sent = ::sendmsg(socket_.get(), &packet, flags() | MSG_NOSIGNAL);
    if (sent < 0) {
      if (errno == EPIPE || errno == ECONNRESET) return;
      if (errno == EAGAIN && wait_) {
        wait_(socket_.get(), POLLOUT);
      } else if (errno != EINTR) {
        throw Broken("could not be reached: " + errno_text(errno));
      }
      continue;
    }
    packet.msg_controllen = 0;
    for (iovec& part : parts) {
      const std::size_t done = std::min<std::size_t>(sent, part.iov_len);
      part = {static_cast<char*>(part.iov_base) + done, part.iov_len - done};
      sent -= static_cast<ssize_t>(done);
    }
  }
}

void Channel::read(std::span<std::byte> into, std::vector<os::Fd>& files) {
  while (!into.empty()) {
    iovec part{into.data(), into.size()};
    Control control{};
    msghdr packet{};
    packet.msg_iov = &part;
    packet.msg_iovlen = 1;
    packet.msg_control = control.data();
    packet.msg_controllen = control.size();
    const ssize_t size =
        ::recvmsg(socket_.get(), &packet, flags() | MSG_CMSG_CLOEXEC);
    if (size > 0) {
      detach(packet, files);
      into = into.subspan(size);
    } else if (size < 0 && errno == EAGAIN && wait_) {
      wait_(socket_.get(), POLLIN);
    } else if (size == 0 || errno != EINTR) {
      throw Broken("died");
    }
  }
}

Message Channel::receive() {
  Header header{};
  std::vector<os::Fd> files;
  if (wait_) wait_(socket_.get(), POLLIN);
  read(bytes_of(header), files);
  if (header.size > kMaxBytes) throw_nonsense();
  std::string body(header.size, '\0');
  read(std::as_writable_bytes(std::span(body)), files);
  Message message(header.kind, std::move(body));
  message.files() = std::move(files);
  return message;
}

}  // namespace gpuprof::symbols::worker
