// The objects that a frame refers to. Unless its thread is asleep, any of them
// may be stale.
#pragma once

#include <string_view>
#include <vector>

#include "lib/cpython/code_cache.h"

namespace gpuprof::cpython {

// A view of one frame in the target. The arguments must outlive it.
class FrameValues {
 public:
  FrameValues(const Objects& objects, Address frame, const Code& code)
      : objects_(&objects), frame_(frame), code_(&code) {}

  const Code& code() const { return *code_; }

  // Parameters come first, so a method has `self` at zero.
  Address local(std::size_t index) const;

  // The first few dozen, with their names as keys. Some may be cells.
  std::vector<Objects::Item> locals() const;
  Address globals() const;

  // All of its value stack. Most versions do not say where that ends in a frame
  // that is executing, so this includes stale pointers.
  std::vector<Address> operands() const;

  // The part that enclosing `with`, `for` and `try` statements keep there,
  // which is never stale.
  std::vector<Address> block_operands() const;

  // Whether its code names this attribute or global.
  bool names(std::string_view name) const;

 private:
  Address stack_base() const;
  std::size_t block_level() const;
  std::size_t handler_depth() const;
  std::vector<Address> slots(Address base, std::size_t count) const;

  const Objects* objects_;
  Address frame_;
  const Code* code_;
};

}  // namespace gpuprof::cpython
