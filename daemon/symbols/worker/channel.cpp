#include "daemon/symbols/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "lib/base/bytes.h"
#include "lib/base/text.h"

namespace gpuprof::symbols::worker {
namespace {

struct Header {
  std::uint32_t message_bytes;
  std::uint32_t payload_bytes;
};

struct alignas(cmsghdr) Control
    : std::array<std::byte, CMSG_SPACE(Channel::kMaxFiles * sizeof(int))> {};

void attach_files(std::span<const os::Fd> files, Control& control,
                  msghdr& packet) {
  std::array<int, Channel::kMaxFiles> numbers{};
  std::size_t count = 0;
  for (const os::Fd& file : files) {
    if (file && count < numbers.size()) numbers[count++] = file.get();
  }
  if (count == 0) return;
  packet.msg_control = control.data();
  packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
  cmsghdr* rights = CMSG_FIRSTHDR(&packet);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(count * sizeof(int));
  std::memcpy(CMSG_DATA(rights), numbers.data(), count * sizeof(int));
}

void take_files(msghdr& packet, std::vector<os::Fd>& files) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return;
  const auto* data = reinterpret_cast<const std::byte*>(CMSG_DATA(rights));
  for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    files.emplace_back(load<int>(data + at));
  }
  if (files.size() > Channel::kMaxFiles) throw_malformed();
}

}  // namespace

int Channel::flags() const { return wait_ ? MSG_DONTWAIT : 0; }

void Channel::send(const Message& message, std::span<const os::Fd> files,
                   std::span<const std::span<const std::byte>> payload) {
  std::string body = message.SerializeAsString();
  Header header{};
  std::vector<iovec> parts = {{&header, sizeof header},
                              {body.data(), body.size()}};
  std::size_t payload_bytes = 0;
  for (const std::span<const std::byte> piece : payload) {
    parts.push_back({const_cast<std::byte*>(piece.data()), piece.size()});
    payload_bytes += piece.size();
  }
  if (body.size() + payload_bytes > kMaxBytes) {
    throw WorkerError("had too much to say");
  }
  header = {static_cast<std::uint32_t>(body.size()),
            static_cast<std::uint32_t>(payload_bytes)};
  Control control{};
  msghdr packet{};
  packet.msg_iov = parts.data();
  packet.msg_iovlen = parts.size();
  attach_files(files, control, packet);

  for (std::size_t left = sizeof header + body.size() + payload_bytes;
       left > 0;) {
    ssize_t sent = ::sendmsg(socket_.get(), &packet, flags() | MSG_NOSIGNAL);
    if (sent < 0) {
      if (errno == EPIPE || errno == ECONNRESET) return;
      if (errno == EAGAIN && wait_) {
        wait_(socket_.get(), POLLOUT);
      } else if (errno != EINTR) {
        throw WorkerError("could not be reached: " + errno_text(errno));
      }
      continue;
    }
    left -= sent;
    packet.msg_controllen = 0;  // The files went with the first byte.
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
      take_files(packet, files);
      into = into.subspan(size);
    } else if (size < 0 && errno == EAGAIN && wait_) {
      wait_(socket_.get(), POLLIN);
    } else if (size == 0 || errno != EINTR) {
      throw WorkerError("died");
    }
  }
}

Attachments Channel::receive(Message& message) {
  Header header{};
  Attachments attachments;
  if (wait_) wait_(socket_.get(), POLLIN);
  read(bytes_of(header), attachments.files);
  if (std::size_t{header.message_bytes} + header.payload_bytes > kMaxBytes) {
    throw_malformed();
  }
  std::string body(header.message_bytes, '\0');
  read(std::as_writable_bytes(std::span(body)), attachments.files);
  if (!message.ParseFromString(body)) throw_malformed();
  attachments.message_bytes = body.size();
  attachments.payload.resize(header.payload_bytes);
  read(attachments.payload, attachments.files);
  return attachments;
}

}  // namespace gpuprof::symbols::worker
