// Shows gRPC's locks to TSan. They are Abseil's, which are built on futexes and
// not instrumented, so TSan would not know that a server's shutdown comes after
// its handlers. These definitions stand in front of the shared library's.
#include <absl/synchronization/mutex.h>
#include <dlfcn.h>

// From sanitizer/tsan_interface.h, which the linters' Clang lacks.
extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);

namespace {

// Abseil's own definition of the function that calls this.
template <typename Signature>
[[gnu::noinline]] Signature* original() {
  Dl_info caller{};
  ::dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(::dlsym(RTLD_NEXT, caller.dli_sname));
}

// A wait gives up the mutex, and takes it again.
class Unlocked {
 public:
  explicit Unlocked(absl::Mutex* mutex) : mutex_(mutex) {
    __tsan_release(mutex_);
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { __tsan_acquire(mutex_); }

 private:
  absl::Mutex* mutex_;
};

}  // namespace

void absl::Mutex::Lock() {
  static auto* const lock = original<void(Mutex*)>();
  lock(this);
  __tsan_acquire(this);
}

bool absl::Mutex::TryLock() {
  static auto* const try_lock = original<bool(Mutex*)>();
  const bool is_locked = try_lock(this);
  if (is_locked) __tsan_acquire(this);
  return is_locked;
}

void absl::Mutex::Unlock() {
  static auto* const unlock = original<void(Mutex*)>();
  __tsan_release(this);
  unlock(this);
}

void absl::ReleasableMutexLock::Release() {
  mu_->Unlock();
  mu_ = nullptr;
}

void absl::CondVar::Wait(Mutex* mu) {
  static auto* const wait = original<void(CondVar*, Mutex*)>();
  const Unlocked unlocked(mu);
  wait(this, mu);
}

bool absl::CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  static auto* const wait = original<bool(CondVar*, Mutex*, Duration)>();
  const Unlocked unlocked(mu);
  return wait(this, mu, timeout);
}

bool absl::CondVar::WaitWithDeadline(Mutex* mu, Time deadline) {
  static auto* const wait = original<bool(CondVar*, Mutex*, Time)>();
  const Unlocked unlocked(mu);
  return wait(this, mu, deadline);
}
