#include "agent/process/thread.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>

#include "agent/process/agent_code.h"
#include "lib/control/agent_endpoint.h"

namespace gpuprof::agent {
namespace {

constexpr std::size_t kStackBytes = 8 << 20;  // CUPTI runs on it too.

void* run(void* body) {
  ::prctl(PR_SET_NAME, control::kAgentThreadName);
  in_agent_code = true;
  reinterpret_cast<void (*)()>(body)();
  return nullptr;
}

}  // namespace

int start_thread(void (*body)()) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const int error = ::pthread_create(&thread, &attributes, run,
                                     reinterpret_cast<void*>(body));
  ::pthread_attr_destroy(&attributes);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

}  // namespace gpuprof::agent
