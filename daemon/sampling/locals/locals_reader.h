#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "daemon/models/tensors/tensor_reader.h"
#include "lib/cpython/stack_reader.h"
#include "lib/cpython/variables/value_reader.h"
#include "proto/capture.pb.h"

namespace gpuprof::sampling {

// What the variables of all processes in one dump may take.
inline constexpr std::int64_t kLocalsBytes = 16 << 20;

struct PlacedFrame {
  cpython::Frame frame;
  Address address = 0;
};

// Reads the variables of one process's frames, for a dump. It only reads
// memory. One thread at a time may use it, as for a StackReader.
class LocalsReader {
 public:
  // How many of the frames, from the outermost, are still where they were.
  using Check = std::function<std::size_t()>;

  // The arguments must outlive it.
  LocalsReader(const os::Process& process, const cpython::Objects& objects,
               std::int64_t& bytes_left);

  const cpython::Objects& objects() const { return objects_; }

  // `frames` are outermost first. Without a check they must stand still. With
  // one, a value counts only if it is the same in two reads.
  v1::Locals read(std::span<const PlacedFrame> frames, const Check& check);

 private:
  v1::Locals::Scope read_scope(const PlacedFrame& placed, std::size_t most);
  void describe(Address object, v1::Locals::Variable& variable);
  void describe_tensor(Address object, v1::Locals::Variable& variable);

  const cpython::Objects& objects_;
  cpython::ValueReader values_;
  std::optional<models::TensorReader> tensors_;
  std::int64_t& bytes_left_;
};

}  // namespace gpuprof::sampling
