#pragma once

#include <sys/types.h>

namespace gpuprof::agent {

// A descriptor of the agent's, in a process that does not know of it. It keeps
// clear of the low numbers, and a forked child does not keep it. Each is for
// one thread at a time.
class PrivateFd {
 public:
  PrivateFd() = default;
  explicit PrivateFd(int fd);  // Takes it over. It may be -1.
  PrivateFd(PrivateFd&& other) noexcept;
  PrivateFd& operator=(PrivateFd&& other) noexcept;
  ~PrivateFd();

  // -1 if the program has closed it. Its number may be the program's by now.
  int get() const;
  explicit operator bool() const { return get() >= 0; }

  // Whether the program has enough free descriptors to spare some.
  static bool has_room();
  static void close_all_in_child();

 private:
  int index_ = -1;
};

}  // namespace gpuprof::agent
