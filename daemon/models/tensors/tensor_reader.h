#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "lib/cpython/objects.h"
#include "lib/frameworks/torch/tensor_layout.h"
#include "lib/os/proc/process.h"

namespace gpuprof::models {

inline constexpr std::int32_t kCpu = -1;

struct Storage {
  Address address = 0;  // Of its bytes. Null for none on a CPU or with CUDA.
  std::uint64_t size = 0;
  std::int32_t device = kCpu;

  bool operator==(const Storage&) const = default;
};

// What a process's libc10 shows of its build of PyTorch.
struct TensorBuild {
  frameworks::TensorLayout layout;
  Address no_tensor;  // The tensor that stands for none.
};

// Empty if it has not loaded PyTorch, or if the layout is unknown.
std::optional<TensorBuild> find_tensor_build(const os::Process& process,
                                             os::Memory& memory);

struct Tensor {
  Address address = 0;  // Of the TensorImpl.
  Address object = 0;   // In Python, if it has one.
  Storage storage = {};
  frameworks::TensorFields fields = {};
  Address autograd = 0;  // Its AutogradMeta, if it has one.
};

// Reads PyTorch's tensors out of a running process. No offset is taken on
// trust: each is found in the first live tensor, by the C++ types that its
// pointers lead to, and every later tensor is checked in the same way. One that
// was freed meanwhile gives nothing. It belongs to one thread.
class TensorReader {
 public:
  // `objects` must outlive it.
  TensorReader(const cpython::Objects& objects, frameworks::TensorLayout layout)
      : objects_(objects), memory_(objects.memory()), layout_(layout) {}

  bool is_tensor(Address object);
  std::optional<Tensor> of_object(Address object);
  std::optional<Tensor> at(Address tensor);

  // Empty if they are symbolic, or are more than any real tensor has.
  std::optional<std::vector<std::int64_t>> sizes_of(const Tensor& tensor);

  // Autograd's count of the times that it was changed in place.
  std::optional<std::uint32_t> version_of(const Tensor& tensor);

  // Where the pointer to the tensor's gradient lies, or null.
  Address gradient_slot(const Tensor& tensor);

  // Whether it has met tensors, and could make nothing of any.
  bool is_layout_unknown() const { return has_met_tensors_ && !offsets_; }

 private:
  enum class Type : std::uint8_t {
    kOther,
    kTensor,
    kNoTensor,
    kStorage,
    kVersion
  };
  struct Offsets {
    Address tensor_in_object = 0;
    Address object_in_tensor = 0;
    Address fields = 0;  // The first after the reference counts.
  };

  Type type_of_table(Address virtual_table);
  Type type_at(Address object) {
    return type_of_table(memory_.pointer(object));
  }
  std::optional<Offsets> find_offsets(Address object);
  std::optional<Tensor> read(Address address, const Offsets& offsets);

  const cpython::Objects& objects_;
  os::Memory& memory_;
  frameworks::TensorLayout layout_;
  std::optional<Offsets> offsets_;
  Address gradient_offset_ = 0;
  bool has_met_tensors_ = false;
  std::unordered_map<Address, Type> types_;      // By virtual table.
  std::unordered_map<Address, bool> is_tensor_;  // By Python type.
};

}  // namespace gpuprof::models
