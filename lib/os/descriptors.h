// Shares this process's file descriptors among its uses, so that no capture can
// take those that the rest of the program needs.
#pragma once

#include <array>

#include "lib/base/error.h"
#include "lib/os/file.h"

namespace gpuprof::os {

// The kernel gives out the lowest free number. So a use that keeps only numbers
// below its own ceiling leaves all those above to the uses that come after it.
enum class DescriptorUse {
  kCache,       // It only saves opening a file again.
  kTarget,      // It lasts as long as a process is watched.
  kConnection,  // Numbers above its ceiling are for short-lived files.
};

// Whether `fd` is below the ceiling for `use`. If not, the caller closes it.
bool may_keep(int fd, DescriptorUse use);

// The failure of whatever got no descriptor, or may not keep it.
class OutOfDescriptors : public Error {
 public:
  OutOfDescriptors();
};

// These two give a connection more descriptors, or throw OutOfDescriptors. Any
// number of threads may call them, and together hold at most two numbers above
// the ceiling. The sockets do not block.
Fd duplicate_for_connection(const Fd& socket);
std::array<Fd, 2> socket_pair_for_connection();

// To be called when opening a file has failed, so that a lack of descriptors is
// not taken for a lack of that file.
void throw_if_out_of_descriptors();

// To the hard limit. Throws Error if that is too low to sample anything.
void raise_descriptor_limit();

}  // namespace gpuprof::os
