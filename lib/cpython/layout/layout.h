// Where CPython keeps the fields that we read, for one range of releases.
#pragma once

#include <cstdint>
#include <span>

#include "lib/cpython/layout/version.h"

namespace gpuprof::cpython {

// A byte offset, a size or a constant from CPython's headers.
using Offset = std::int32_t;
inline constexpr Offset kAbsent = -1;

// The values come from tools/generate/layouts.py, which names each one's C
// expression and relies on the order of the fields here.
struct Layout {
  Offset runtime_interpreters = kAbsent;
  Offset runtime_gil = kAbsent;  // The GIL itself, until 3.11.
  Offset runtime_gc = kAbsent;   // 3.8 only.

  Offset interp_next = kAbsent;
  Offset interp_id = kAbsent;
  Offset interp_threads = kAbsent;
  Offset interp_modules = kAbsent;
  Offset interp_gil = kAbsent;  // A pointer to the GIL, from 3.12.
  Offset interp_gc = kAbsent;
  Offset interp_world_stopper = kAbsent;  // Free-threaded builds.
  Offset interp_tasks = kAbsent;
  Offset interp_executors = kAbsent;  // The JIT's list of its code, in 3.13.

  Offset gil_size = kAbsent;
  Offset gil_holder = kAbsent;
  Offset gil_locked = kAbsent;
  Offset gil_switches = kAbsent;

  Offset gc_collecting = kAbsent;
  Offset gc_callbacks = kAbsent;
  // Three lists, except in free-threaded builds.
  Offset gc_generations = kAbsent;
  Offset gc_generation_size = kAbsent;
  Offset gc_frozen = kAbsent;  // The list that gc.freeze() fills.

  Offset thread_next = kAbsent;
  Offset thread_interp = kAbsent;
  Offset thread_serial = kAbsent;
  Offset thread_pthread = kAbsent;
  Offset thread_tid = kAbsent;
  Offset thread_frame = kAbsent;
  Offset thread_cframe = kAbsent;
  Offset thread_chunk = kAbsent;
  Offset thread_chunk_top = kAbsent;
  Offset thread_tasks = kAbsent;
  Offset thread_attachment = kAbsent;  // From 3.13.
  Offset thread_executor = kAbsent;  // The JIT's code that it is in, from 3.14.

  Offset cframe_size = kAbsent;
  Offset cframe_frame = kAbsent;
  Offset cframe_previous = kAbsent;

  Offset chunk_previous = kAbsent;
  Offset chunk_size = kAbsent;
  Offset chunk_top = kAbsent;
  Offset chunk_data = kAbsent;

  Offset frame_size = kAbsent;  // Without the locals.
  Offset frame_previous = kAbsent;
  Offset frame_code = kAbsent;
  Offset frame_instruction = kAbsent;  // A pointer, from 3.11.
  Offset frame_lasti = kAbsent;        // An index, until 3.10.
  Offset frame_state = kAbsent;
  Offset frame_stacktop = kAbsent;
  Offset frame_stack_pointer = kAbsent;
  Offset frame_is_entry = kAbsent;
  Offset frame_owner = kAbsent;
  Offset frame_tlbc_index = kAbsent;
  Offset frame_globals = kAbsent;
  Offset frame_locals = kAbsent;
  Offset frame_value_stack = kAbsent;   // A pointer, until 3.10.
  Offset frame_block_count = kAbsent;   // Until 3.10. The blocks end the frame.
  Offset frame_object_frame = kAbsent;  // A pointer, from 3.11.
  Offset block_size = kAbsent;
  Offset block_level = kAbsent;
  Offset state_executing = kAbsent;
  Offset owner_generator = kAbsent;
  Offset owner_first_entry = kAbsent;  // This owner and above: entry frames.

  Offset code_size = kAbsent;  // Without the bytecode.
  Offset code_file = kAbsent;
  Offset code_name = kAbsent;
  Offset code_qualname = kAbsent;
  Offset code_lines = kAbsent;
  Offset code_first_line = kAbsent;
  Offset code_version = kAbsent;
  Offset code_first_traceable = kAbsent;
  Offset code_locals = kAbsent;
  Offset code_stack = kAbsent;
  Offset code_names = kAbsent;
  Offset code_local_names = kAbsent;
  Offset code_local_kinds = kAbsent;  // From 3.11.
  Offset code_cell_names = kAbsent;   // These two until 3.10.
  Offset code_free_names = kAbsent;
  Offset code_arguments = kAbsent;
  Offset code_keyword_arguments = kAbsent;
  Offset code_flags = kAbsent;
  Offset code_executors = kAbsent;  // In 3.13.
  Offset code_handlers = kAbsent;   // The exception table, from 3.11.
  Offset code_tlbc = kAbsent;
  Offset tlbc_entries = kAbsent;

  Offset object_size = kAbsent;
  Offset object_type = kAbsent;
  Offset object_length = kAbsent;
  Offset type_name = kAbsent;
  Offset type_base = kAbsent;
  Offset type_flags = kAbsent;
  Offset type_basic_size = kAbsent;
  Offset type_dict_offset = kAbsent;
  Offset type_shared_keys = kAbsent;
  Offset flag_managed_dict = kAbsent;
  Offset flag_inline_values = kAbsent;
  Offset managed_dict_before = kAbsent;  // Bytes before the object.
  Offset managed_values_before = kAbsent;

  Offset bytes_data = kAbsent;
  Offset list_items = kAbsent;
  Offset long_digits = kAbsent;
  Offset long_tag = kAbsent;
  Offset float_value = kAbsent;
  Offset function_code = kAbsent;
  Offset function_closure = kAbsent;
  Offset cell_value = kAbsent;
  Offset tuple_items = kAbsent;
  Offset method_function = kAbsent;
  Offset builtin_self = kAbsent;
  Offset weakref_object = kAbsent;
  Offset set_mask = kAbsent;
  Offset set_table = kAbsent;
  Offset set_used = kAbsent;
  Offset generator_frame = kAbsent;
  Offset generator_state = kAbsent;
  Offset generator_executing = kAbsent;  // Lower states have not ended.

  Offset string_length = kAbsent;
  Offset string_state = kAbsent;
  Offset string_kind_bit = kAbsent;
  Offset string_compact_bit = kAbsent;
  Offset string_ascii_bit = kAbsent;
  Offset string_ascii_data = kAbsent;
  Offset string_compact_data = kAbsent;  // Or the pointer to separate data.

  Offset dict_keys = kAbsent;
  Offset dict_values = kAbsent;
  Offset values_items = kAbsent;
  Offset values_valid = kAbsent;
  Offset keys_size = kAbsent;
  Offset keys_log2_index_bytes = kAbsent;
  Offset keys_kind = kAbsent;
  Offset keys_entry_count = kAbsent;
  Offset keys_indices = kAbsent;

  // Positions in _Py_DebugOffsets, from 3.13.
  Offset debug_size = kAbsent;
  Offset debug_version = kAbsent;
  Offset debug_free_threaded = kAbsent;
  Offset debug_runtime_interpreters = kAbsent;
  Offset debug_interp_next = kAbsent;
  Offset debug_interp_id = kAbsent;
  Offset debug_interp_threads = kAbsent;
  Offset debug_interp_modules = kAbsent;
  Offset debug_interp_gil = kAbsent;
  Offset debug_interp_gc = kAbsent;
  Offset debug_gc_collecting = kAbsent;
  Offset debug_thread_next = kAbsent;
  Offset debug_thread_interp = kAbsent;
  Offset debug_thread_pthread = kAbsent;
  Offset debug_thread_tid = kAbsent;
  Offset debug_thread_frame = kAbsent;
  Offset debug_thread_chunk = kAbsent;
  Offset debug_frame_previous = kAbsent;
  Offset debug_frame_code = kAbsent;
  Offset debug_frame_instruction = kAbsent;
  Offset debug_frame_owner = kAbsent;
  Offset debug_code_size = kAbsent;
  Offset debug_code_file = kAbsent;
  Offset debug_code_lines = kAbsent;
  Offset debug_object_type = kAbsent;
  Offset debug_string_ascii_data = kAbsent;
};

struct ReleaseLayout {
  Version since;
  Layout layout;
};

// Every generated layout, oldest release first.
std::span<const ReleaseLayout> release_layouts();

// The generated layout for `version`, or null if that version is unknown.
const Layout* find_layout(const Version& version);

// Corrects `layout` with the offsets that the target publishes about itself.
// Returns false if they contradict it in a way that cannot be corrected, as in
// a build with Py_TRACE_REFS.
[[nodiscard]] bool apply_debug_offsets(Layout& layout,
                                       std::span<const std::byte> published);

}  // namespace gpuprof::cpython
