#pragma once

#include <memory>

#include "lib/profile/profile.h"

namespace gpuprof::profile {

class ChunkLoader;

// Adds up captures one by one. Between two, others may append to the profile.
class ProfileLoader {
 public:
  explicit ProfileLoader(const LoadOptions& options);
  ~ProfileLoader();

  // Throws Error for what is no capture. Damage becomes a notice.
  void read(std::istream& input, const std::string& name);
  Profile& profile();
  Profile finish() &&;

 private:
  std::unique_ptr<ChunkLoader> chunks_;
};

}  // namespace gpuprof::profile
