#include "daemon/symbols/worker/entry.h"

#include <sys/prctl.h>

#include "daemon/symbols/worker/confinement.h"
#include "daemon/symbols/worker/downloader.h"
#include "daemon/symbols/worker/responder.h"

namespace gpuprof::symbols::worker {
namespace {

bool has_entry = false;

void serve(Channel& channel) {
  Message role = channel.receive();
  const Identity identity{static_cast<uid_t>(role.number()),
                          static_cast<gid_t>(role.number())};
  if (role.kind() == Kind::kBecomeDownloader) {
    ::prctl(PR_SET_NAME, "gpuprofd-fetch");
    return serve_downloads(channel, identity, role);
  }
  ::prctl(PR_SET_NAME, "gpuprofd-worker");
  const auto detail = static_cast<Detail>(role.number());
  const bool may_download = role.number() != 0;
  if (::chdir("/") != 0) throw Broken("cannot leave the daemon's directory");
  drop_privileges(identity);
  restrict_system_calls();
  Responder(channel, detail, may_download).run();
}

void say_last_words(Channel& channel, std::string_view why) {
  try {
    channel.send(Message(Kind::kFailure).add(why));
  } catch (const Broken&) {
    // Nobody is listening.
  }
}

}  // namespace

void enter_if_asked(int argc, char** argv) {
  has_entry = true;
  if (argc != 2 || std::string_view(argv[1]) != kWorkerFlag) return;
  Channel channel{os::Fd(STDIN_FILENO)};
  try {
    serve(channel);
  } catch (const std::bad_alloc&) {
    say_last_words(channel, "ran out of memory");
  } catch (const std::exception& exception) {
    say_last_words(channel, exception.what());
  }
  ::_exit(1);
}

bool can_start() { return has_entry; }

}  // namespace gpuprof::symbols::worker
