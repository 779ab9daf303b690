#include "daemon/symbols/worker/downloader.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "daemon/symbols/worker/confinement.h"
#include "daemon/symbols/worker/protocol.h"
#include "lib/base/text.h"

namespace gpuprof::symbols::worker {
namespace {

constexpr const char* kLibrary = "libdebuginfod.so.1";
constexpr const char* kSecondsWithoutProgress = "10";
constexpr const char* kMaxFileBytes = "2147483648";

class DebuginfodClient {
 public:
  DebuginfodClient() {
    void* library = ::dlopen(kLibrary, RTLD_LAZY);
    if (library == nullptr) {
      throw WorkerError(fmt::format("cannot load {}", kLibrary));
    }
    const auto begin =
        reinterpret_cast<void* (*)()>(::dlsym(library, "debuginfod_begin"));
    find_ =
        reinterpret_cast<Find>(::dlsym(library, "debuginfod_find_debuginfo"));
    if (begin != nullptr && find_ != nullptr) client_ = begin();
    if (client_ == nullptr) {
      throw WorkerError(fmt::format("cannot use {}", kLibrary));
    }
  }

  // A descriptor, or minus an errno.
  int find(const std::string& build_id) {
    return find_(client_, build_id.c_str(), 0, nullptr);
  }

 private:
  using Find = int (*)(void* client, const char* id, int size, char** path);
  Find find_ = nullptr;
  void* client_ = nullptr;
};

// The cache lies within a private directory, which the worker's user could not
// enter by its path. So it can be writable without being given to that user.
void enter_cache(const std::string& path) {
  const std::string inner = path + "/files";
  ::mkdir(path.c_str(), S_IRWXU);
  ::mkdir(inner.c_str(), S_IRWXU);
  if (::chmod(path.c_str(), S_IRWXU) != 0 ||
      ::chmod(inner.c_str(), ACCESSPERMS) != 0 || ::chdir(inner.c_str()) != 0) {
    throw WorkerError(
        fmt::format("cannot use {}: {}", path, errno_text(errno)));
  }
}

// Serves as the cache of one download, where none is configured.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    if (::mkdtemp(path_.data()) == nullptr) {
      throw WorkerError("cannot make a directory in /tmp: " +
                        errno_text(errno));
    }
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/gpuprofd-download-XXXXXX";
};

os::Fd download(DebuginfodClient& client, const std::string& id,
                bool has_cache) {
  std::optional<TemporaryDirectory> scratch;
  const std::string cache =
      has_cache ? std::to_string(::getuid()) : scratch.emplace().path();
  ::setenv("DEBUGINFOD_CACHE_PATH", cache.c_str(), 1);
  const int found = client.find(id);
  if (found >= 0) return os::Fd(found);
  if (found == -ENOENT || found == -EFBIG) return {};
  throw WorkerError("failed: " + errno_text(-found));
}

}  // namespace

void serve_downloads(Channel& channel, const wire::StartDownloader& start) {
  ::setenv("DEBUGINFOD_URLS", start.urls().c_str(), 1);
  ::setenv("DEBUGINFOD_TIMEOUT", kSecondsWithoutProgress, 1);
  ::setenv("DEBUGINFOD_MAXSIZE", kMaxFileBytes, 1);
  const std::string& cache = start.cache_directory();
  if (!cache.empty()) enter_cache(cache);
  drop_privileges({start.user().uid(), start.user().gid()});

  DebuginfodClient client;
  while (true) {
    wire::ToWorker request;
    channel.receive(request);
    const os::Fd file =
        download(client, read_build_id(request.download()), !cache.empty());
    wire::FromWorker answer;
    answer.mutable_files();
    channel.send(answer, {&file, 1});
  }
}

}  // namespace gpuprof::symbols::worker
