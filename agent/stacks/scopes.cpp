#include "agent/stacks/scopes.h"

#include <pthread.h>

#include <algorithm>

#include "agent/process/agent_code.h"

namespace gpuprof::agent {
namespace {

constexpr std::size_t kMaxScopes = 256;

// No thread_local with a destructor: those run before others that may still
// call operators.
thread_local constinit Scopes* thread_scopes = nullptr;

void delete_scopes(void* scopes) {
  const AgentCode agent_code;
  thread_scopes = nullptr;
  delete static_cast<Scopes*>(scopes);
}

}  // namespace

Scopes* Scopes::of_this_thread() { return thread_scopes; }

Scopes& Scopes::make_for_this_thread() {
  if (Scopes* known = thread_scopes) return *known;
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t key = 0;
  static constinit bool has_key = false;
  ::pthread_once(
      &once, [] { has_key = ::pthread_key_create(&key, delete_scopes) == 0; });
  thread_scopes = new Scopes;
  if (has_key) ::pthread_setspecific(key, thread_scopes);
  return *thread_scopes;
}

Scope* Scopes::push() {
  if (size_ == kMaxScopes) return nullptr;
  if (size_ == scopes_.size()) scopes_.emplace_back();
  return &scopes_[size_++];
}

Scope* Scopes::find(const void* id) {
  for (std::size_t i = size_; i > 0; --i) {
    if (scopes_[i - 1].call.id == id) return &scopes_[i - 1];
  }
  return nullptr;
}

void Scopes::remove(Scope& scope) {
  if (scope.has_ended) {
    scope.has_ended.reset();
    --may_end_elsewhere_;
  }
  Scope* end = scopes_.data() + size_--;
  for (Scope* inner = &scope + 1; inner != end; ++inner) {
    inner->call.stack = 0;
    std::swap(inner[-1], *inner);
  }
}

void Scopes::let_end_elsewhere(Scope& scope,
                               std::shared_ptr<std::atomic<bool>> has_ended) {
  scope.has_ended = std::move(has_ended);
  ++may_end_elsewhere_;
}

void Scopes::remove_ended() {
  for (std::size_t i = size_; i > 0; --i) {
    Scope& scope = scopes_[i - 1];
    if (scope.has_ended && scope.has_ended->load(std::memory_order_relaxed)) {
      remove(scope);
    }
  }
}

}  // namespace gpuprof::agent
