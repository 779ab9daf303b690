#pragma once

#include "daemon/symbols/worker/channel.h"
#include "daemon/symbols/worker/confinement.h"

namespace gpuprof::symbols::worker {

// It lives, but starting another would only cost the time again.
struct TooSlow : Broken {
  TooSlow() : Broken("took too long") {}
};

// A name or a number. Throws Broken if there is no such user, or it is root.
Identity identity_of(const std::string& user);

// The daemon's hold on a worker process, which ends with this object or with
// the thread that made it. Everything here throws Broken.
class Child {
 public:
  Child() : channel_(start(), [this](int fd, short on) { wait(fd, on); }) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Sending and receiving throw TooSlow from then on.
  void set_deadline(Nanos time) { deadline_ = time; }
  Nanos deadline() const { return deadline_; }

  void send(const Message& message) { channel_.send(message); }
  Message receive();

 private:
  os::Fd start();
  void wait(int socket, short events) const;

  pid_t pid_ = 0;
  Nanos deadline_ = 0;
  Channel channel_;
};

}  // namespace gpuprof::symbols::worker
