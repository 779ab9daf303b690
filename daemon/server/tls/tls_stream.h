#pragma once

#include "daemon/server/tls/tls_context.h"
#include "lib/os/file.h"

namespace gpuprof::server {

// The server's end of a connection with mutual TLS. It belongs to that
// connection's thread.
//
// gRPC's own TLS would say neither whom it refused nor why, and would put no
// bound on connections. This way, too, only the holder of a certificate ever
// reaches gRPC's parsers.
class TlsStream {
 public:
  // Once `dismissed` is readable, it waits no longer for a handshake or for the
  // peer to hang up.
  TlsStream(const TlsContext& context, os::Fd socket, int dismissed);
  TlsStream(const TlsStream&) = delete;
  TlsStream& operator=(const TlsStream&) = delete;
  ~TlsStream();

  // False if the peer left without a word, as a probe does. Throws Error with
  // the reason for a refusal.
  bool shake_hands();

  const Chain& chain() const { return chain_; }

  // Carries bytes both ways between the peer and the socket `plain`, until
  // either one closes.
  void relay(int plain);

 private:
  struct Buffer;
  // How an attempt to move bytes went.
  struct Step {
    bool moved = false;
    bool closed = false;
    short peer = 0;  // The events to wait for, on each socket.
    short plain = 0;
  };

  static int note_name(int verified, X509_STORE_CTX* check);
  std::string explain_failure();
  Step wait_for_peer(int result) const;
  Step carry_in(Buffer& buffer, int plain);
  Step carry_out(Buffer& buffer, int plain);

  os::Fd socket_;
  int dismissed_;
  Owned<SSL, SSL_free> ssl_;
  std::string claimed_name_;
  Chain chain_;
};

}  // namespace gpuprof::server
