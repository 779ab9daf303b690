#include "agent/process/private_fd.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <utility>

#include "lib/control/agent_endpoint.h"

namespace gpuprof::agent {
namespace {

// Shells and job launchers name low descriptors, and dup2() over what is there.
constexpr std::array kLowestNumbers = {200, 3};

struct Entry {
  std::atomic<int> fd = 0;  // Zero when free.
  dev_t device = 0;
  ino_t inode = 0;

  int intact_fd() const {
    struct stat status {};
    const int number = fd;
    return number != 0 && ::fstat(number, &status) == 0 &&
                   status.st_dev == device && status.st_ino == inode
               ? number
               : -1;
  }

  void close() {
    const int number = intact_fd();
    fd = 0;
    if (number >= 0) ::close(number);
  }
};

constinit std::array<Entry, 10> entries;

}  // namespace

PrivateFd::PrivateFd(int fd) {
  if (fd < 0) return;
  int moved = -1;
  for (const int lowest : kLowestNumbers) {
    if (moved < 0) moved = ::fcntl(fd, F_DUPFD_CLOEXEC, lowest);
  }
  ::close(fd);
  struct stat status {};
  if (moved < 0 || ::fstat(moved, &status) != 0) return;
  for (int i = 0; i < static_cast<int>(entries.size()); ++i) {
    int vacant = 0;
    if (!entries[i].fd.compare_exchange_strong(vacant, moved)) continue;
    entries[i].device = status.st_dev;
    entries[i].inode = status.st_ino;
    index_ = i;
    return;
  }
  ::close(moved);
}

PrivateFd::PrivateFd(PrivateFd&& other) noexcept
    : index_(std::exchange(other.index_, -1)) {}

PrivateFd& PrivateFd::operator=(PrivateFd&& other) noexcept {
  std::swap(index_, other.index_);
  return *this;
}

PrivateFd::~PrivateFd() {
  if (index_ >= 0) entries[index_].close();
}

int PrivateFd::get() const {
  return index_ < 0 ? -1 : entries[index_].intact_fd();
}

bool PrivateFd::has_room() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  int wanted = control::kFreeDescriptorsNeeded;
  for (int fd = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
       wanted > 0 && fd-- > 0;) {
    if (::fcntl(fd, F_GETFD) < 0) --wanted;
  }
  return wanted == 0;
}

void PrivateFd::close_all_in_child() {
  for (Entry& entry : entries) entry.close();
}

}  // namespace gpuprof::agent
