#pragma once

#include "lib/cpython/code_cache.h"

namespace gpuprof::cpython {

// A view of a copied frame that hides how the versions differ.
class FrameFields {
 public:
  FrameFields(const std::byte* bytes, const Layout& layout)
      : bytes_(bytes), layout_(layout) {}

  Address previous() const {
    return load<Address>(bytes_, layout_.frame_previous);
  }

  // From 3.14 the low bits are tags, and a frame that has returned holds null.
  Address code() const {
    return load<Address>(bytes_, layout_.frame_code) & ~Address{7};
  }

  // The copy must reach that far. From 3.14 the low bits are tags.
  Address first_local() const {
    return load<Address>(bytes_, layout_.frame_locals) & ~Address{7};
  }

  // A pointer from 3.11, and an index before.
  Address instruction() const {
    return layout_.frame_instruction != kAbsent
               ? load<Address>(bytes_, layout_.frame_instruction)
               : static_cast<Address>(
                     load<std::int32_t>(bytes_, layout_.frame_lasti));
  }

  // From 3.12, each call from C leaves a frame without code on the C stack.
  bool is_entry_shim() const {
    return layout_.owner_first_entry != kAbsent &&
           byte(layout_.frame_owner) >= layout_.owner_first_entry;
  }

  // Whether a call of the evaluator from C starts with this frame.
  bool starts_evaluation() const {
    if (layout_.frame_is_entry != kAbsent) {
      return byte(layout_.frame_is_entry) != 0;
    }
    return layout_.frame_owner == kAbsent || is_entry_shim();
  }

  bool is_generator() const {
    return layout_.frame_owner != kAbsent &&
           byte(layout_.frame_owner) == layout_.owner_generator;
  }

  // From 3.11 to 3.13, the evaluator marks the frame whose stack pointer it
  // holds in a register. Nothing marks a frame that has returned.
  bool is_executing() const {
    return load<std::int32_t>(bytes_, layout_.frame_stacktop) == -1;
  }

  // In the other versions a frame shows whether it is on a stack at all.
  bool is_live() const {
    if (layout_.frame_state != kAbsent) {
      return byte(layout_.frame_state) == layout_.state_executing;
    }
    return is_entry_shim() || code() != 0;
  }

  // How far into the bytecode of `code` it is; negative before its first
  // instruction. Empty if it points elsewhere, so that `code` cannot be its
  // own.
  std::optional<std::int64_t> bytecode_offset(os::Memory& memory,
                                              const Code& code) const {
    if (layout_.frame_instruction == kAbsent) {
      // 3.10, the first with a CFrame, counts instructions instead of bytes.
      return static_cast<std::int64_t>(instruction()) *
             (layout_.cframe_size == kAbsent ? 1 : 2);
    }
    Address bytecode = code.address + layout_.code_size;
    if (layout_.frame_tlbc_index != kAbsent) {
      // In a free-threaded build, each further thread has its own copy of the
      // bytecode.
      if (const Address copy =
              load<std::uint32_t>(bytes_, layout_.frame_tlbc_index)) {
        const Address copies = memory.pointer(code.address + layout_.code_tlbc);
        bytecode = memory.pointer(copies + layout_.tlbc_entries +
                                  copy * sizeof(Address));
      }
    }
    const auto offset = static_cast<std::int64_t>(instruction() - bytecode);
    if (offset < -2 || offset > static_cast<std::int64_t>(code.bytecode_size)) {
      return std::nullopt;
    }
    return offset;
  }

  // Empty for a frame that is still being set up, which CPython hides too.
  std::optional<int> line(const Code& code, std::int64_t offset) const {
    if (layout_.code_first_traceable != kAbsent && !is_generator() &&
        offset < static_cast<std::int64_t>(code.first_traceable)) {
      return std::nullopt;
    }
    return offset < 0 ? code.first_line : code.lines.line_at(offset);
  }

 private:
  int byte(Offset field) const { return load<std::uint8_t>(bytes_, field); }

  const std::byte* bytes_;
  const Layout& layout_;
};

}  // namespace gpuprof::cpython
