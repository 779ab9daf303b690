#include "daemon/symbols/source/source_reader.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "daemon/symbols/source/source_cache.h"

namespace gpuprof::symbols {
namespace {

// After this long without a result, another thread takes the remaining files.
constexpr Nanos kSlowRead = 200 * kMillisecond;
constexpr int kMaxReadersOfCapture = 4;
// While a file system hangs, each capture would leave threads behind.
constexpr int kMaxReaders = 64;

std::atomic<int>& readers_of_all_captures() {
  static std::atomic<int> count = 0;
  return count;
}

}  // namespace

struct SourceReader::Shared {
  struct Request {
    std::uint32_t process = 0;
    std::shared_ptr<const SourceOrigin> origin;
    std::string path;
  };

  SourceCache cache;
  std::mutex mutex;
  std::condition_variable finished;
  std::deque<Request> requests;
  std::vector<Result> results;
  int readers = 0;
  Nanos last_progress = 0;

  bool needs_reader() const {
    return !requests.empty() && readers < kMaxReadersOfCapture &&
           readers_of_all_captures() < kMaxReaders &&
           (readers == 0 || now() - last_progress >= kSlowRead);
  }
  void run();
};

void SourceReader::Shared::run() {
  ::pthread_setname_np(::pthread_self(), "source");
  std::unique_lock lock(mutex);
  while (!requests.empty()) {
    Request request = std::move(requests.front());
    requests.pop_front();
    lock.unlock();
    auto file = cache.read(*request.origin, request.path);
    request.origin.reset();
    lock.lock();
    results.push_back(
        {request.process, std::move(request.path), std::move(file)});
    last_progress = now();
  }
  --readers;
  --readers_of_all_captures();
  finished.notify_all();
}

SourceReader::SourceReader() : shared_(std::make_shared<Shared>()) {}

SourceReader::~SourceReader() {
  const std::lock_guard lock(shared_->mutex);
  shared_->requests.clear();
}

void SourceReader::request(std::uint32_t process,
                           std::shared_ptr<const SourceOrigin> origin,
                           std::string path) {
  const std::lock_guard lock(shared_->mutex);
  shared_->requests.push_back({process, std::move(origin), std::move(path)});
}

std::vector<SourceReader::Result> SourceReader::take_results(Nanos timeout) {
  const Nanos deadline = now() + timeout;
  std::unique_lock lock(shared_->mutex);
  do {
    if (shared_->needs_reader()) {
      try {
        std::thread(&Shared::run, shared_).detach();
      } catch (const std::system_error&) {
        break;  // The host is out of threads. The next call tries again.
      }
      ++shared_->readers;
      ++readers_of_all_captures();
      shared_->last_progress = now();
    }
    shared_->finished.wait_for(
        lock, std::chrono::nanoseconds(std::min(deadline - now(), kSlowRead)),
        [this] { return shared_->readers == 0; });
  } while (shared_->readers > 0 && now() < deadline);
  return std::exchange(shared_->results, {});
}

}  // namespace gpuprof::symbols
