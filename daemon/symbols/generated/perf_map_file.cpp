#include "daemon/symbols/generated/perf_map_file.h"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

namespace gpuprof::symbols {
namespace {

constexpr off_t kMaxPerfMapBytes = 256 << 20;
constexpr off_t kPerfMapPieceBytes = 4 << 20;
constexpr auto kPerfMapTimeout = std::chrono::seconds(1);
// Most generated code, such as oneDNN's, never gets a map.
constexpr Nanos kPerfMapSearchPeriod = kSecond;

// Anyone can write to /tmp, and an earlier process with this pid may have left
// its own file there.
bool is_map_of(const PerfMapOrigin& origin, const struct stat& status) {
  return status.st_uid == origin.rights.uid && status.st_nlink == 1 &&
         (status.st_mode & S_IWOTH) == 0 && status.st_size > 0 &&
         status.st_size <= kMaxPerfMapBytes &&
         status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec >=
             origin.started;
}

}  // namespace

PerfMapFile::Piece PerfMapFile::read_piece(const PerfMapOrigin& origin,
                                           Position position) {
  Piece piece;
  with_rights(origin.rights, [&] {
    const std::string path =
        fmt::format("tmp/perf-{}.map", origin.namespace_pid);
    const os::Fd file = os::open_regular_in_root(origin.root.get(), path);
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0 ||
        !is_map_of(origin, status)) {
      return;
    }
    const bool goes_on =
        status.st_ino == position.inode && status.st_size >= position.offset;
    piece.start = {status.st_ino, goes_on ? position.offset : 0};
    const off_t rest = status.st_size - piece.start.offset;
    piece.bytes.resize(std::min(rest, kPerfMapPieceBytes));
    const ssize_t size = ::pread(file.get(), piece.bytes.data(),
                                 piece.bytes.size(), piece.start.offset);
    piece.bytes.resize(std::max<ssize_t>(size, 0));
    piece.is_last = size < kPerfMapPieceBytes;
  });
  return piece;
}

void PerfMapFile::start_reading() {
  std::packaged_task<Piece()> task([origin = origin_, position = position_] {
    ::pthread_setname_np(::pthread_self(), "perf-map");
    return read_piece(*origin, position);
  });
  std::future<Piece> result = task.get_future();
  try {
    std::thread(std::move(task)).detach();
    reading_ = std::move(result);
  } catch (const std::system_error&) {
    // Without a thread to spare, the code stays nameless.
    is_behind_ = true;
  }
}

void PerfMapFile::catch_up() {
  if (position_.inode == 0 && now() < next_search_) return;
  for (off_t taken = 0; taken <= kMaxPerfMapBytes;
       taken += kPerfMapPieceBytes) {
    // A read that has timed out once is not waited for again.
    const bool is_overdue = reading_.valid();
    if (!is_overdue) start_reading();
    is_behind_ = true;
    if (!reading_.valid() ||
        reading_.wait_for(is_overdue
                              ? std::chrono::seconds(0)
                              : kPerfMapTimeout) != std::future_status::ready) {
      return;
    }
    Piece piece;
    try {
      piece = reading_.get();
    } catch (const std::exception&) {
      // Descriptors have run out, which must not end the capture.
      return;
    }
    next_search_ = now() + kPerfMapSearchPeriod;
    if (piece.start.offset == 0) map_ = PerfMap();
    map_.append(piece.bytes);
    position_ = {piece.start.inode,
                 piece.start.offset + std::ssize(piece.bytes)};
    is_behind_ = !piece.is_last;
    if (piece.is_last) return;
  }
}

std::string_view PerfMapFile::name_at(Address address) {
  if (!std::exchange(is_current_, true)) catch_up();
  return is_behind_ ? std::string_view() : map_.name_at(address);
}

}  // namespace gpuprof::symbols
