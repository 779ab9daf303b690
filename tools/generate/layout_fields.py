"""The C expression behind each field of lib/cpython/layout/layout.h, by CPython minor version."""

HEADERS = [
    "Python.h",
    "frameobject.h",
    "internal/pycore_pystate.h",
    "internal/pycore_runtime.h",
    "internal/pycore_interp.h",
    "internal/pycore_frame.h",
    "internal/pycore_interpframe.h",
    "internal/pycore_object.h",
    "internal/pycore_dict.h",
]

# Until 3.10 this structure is in Objects/dict-common.h, which CPython does not install.
LEGACY_DICT_KEYS = """
struct _dictkeysobject { Py_ssize_t dk_refcnt, dk_size; void* dk_lookup; Py_ssize_t dk_usable, dk_nentries;
                         char dk_indices[]; };
"""

Since = dict[int, str]  # From this minor version on; an empty expression ends a field's life.


def members(structure: str, since: Since) -> Since:
    return {minor: member and f"offsetof({structure}, {member})" for minor, member in since.items()}


def runtime(since: Since) -> Since:
    return members("_PyRuntimeState", since)


def interp(since: Since) -> Since:
    return members("PyInterpreterState", since)


def thread(since: Since) -> Since:
    return members("PyThreadState", since)


def old_frame(since: Since) -> Since:
    return members("PyFrameObject", since)


def frame(since: Since) -> Since:
    return members("_PyInterpreterFrame", since)


def code(since: Since) -> Since:
    return members("PyCodeObject", since)


def keys(since: Since) -> Since:
    return members("PyDictKeysObject", since)


def debug(member: str) -> Since:
    return members("_Py_DebugOffsets", {13: member})


FREE_THREADED_ONLY = {"interp_world_stopper", "frame_tlbc_index", "code_tlbc", "tlbc_entries"}
WITH_GIL_ONLY = {"gc_generations", "gc_generation_size", "gc_frozen", "interp_executors", "code_executors"}

FIELDS: dict[str, Since] = {
    "runtime_interpreters": runtime({8: "interpreters.head"}),
    "runtime_gil": runtime({8: "ceval.gil", 12: ""}),
    "runtime_gc": runtime({8: "gc", 9: ""}),
    "interp_next": interp({8: "next"}),
    "interp_id": interp({8: "id"}),
    "interp_threads": interp({8: "tstate_head", 11: "threads.head"}),
    "interp_modules": interp({8: "modules", 12: "imports.modules"}),
    "interp_gil": interp({12: "ceval.gil"}),
    "interp_gc": interp({9: "gc"}),
    "interp_world_stopper": interp({13: "stoptheworld.requester"}),
    "interp_tasks": interp({14: "asyncio_tasks_head"}),
    "interp_executors": interp({13: "executor_list_head", 14: ""}),
    "gil_size": {8: "sizeof(struct _gil_runtime_state)"},
    "gil_holder": members("struct _gil_runtime_state", {8: "last_holder"}),
    "gil_locked": members("struct _gil_runtime_state", {8: "locked"}),
    "gil_switches": members("struct _gil_runtime_state", {8: "switch_number"}),
    "gc_collecting": members("struct _gc_runtime_state", {8: "collecting"}),
    "gc_callbacks": members("struct _gc_runtime_state", {8: "callbacks"}),
    # They follow `debug`, under a name that changed within 3.14.
    "gc_generations": {8: "_Py_SIZE_ROUND_UP(offsetof(struct _gc_runtime_state, debug) + sizeof(int), sizeof(void*))"},
    "gc_generation_size": {8: "sizeof(struct gc_generation)"},
    "gc_frozen": members("struct _gc_runtime_state", {8: "permanent_generation"}),
    "thread_next": thread({8: "next"}),
    "thread_interp": thread({8: "interp"}),
    "thread_serial": thread({8: "id"}),
    "thread_pthread": thread({8: "thread_id"}),
    "thread_tid": thread({11: "native_thread_id"}),
    "thread_frame": thread({8: "frame", 11: "", 13: "current_frame"}),
    "thread_cframe": thread({10: "cframe", 13: ""}),
    "thread_chunk": thread({11: "datastack_chunk"}),
    "thread_chunk_top": thread({11: "datastack_top"}),
    "thread_tasks": members("_PyThreadStateImpl", {14: "asyncio_tasks_head"}),
    "thread_attachment": thread({13: "state"}),
    "thread_executor": thread({14: "current_executor"}),
    "cframe_size": {10: "sizeof(CFrame)", 11: "sizeof(_PyCFrame)", 13: ""},
    "cframe_frame": members("_PyCFrame", {11: "current_frame", 13: ""}),
    "cframe_previous": members("CFrame", {10: "previous"}) | members("_PyCFrame", {11: "previous", 13: ""}),
    "chunk_previous": members("_PyStackChunk", {11: "previous"}),
    "chunk_size": members("_PyStackChunk", {11: "size"}),
    "chunk_top": members("_PyStackChunk", {11: "top"}),
    "chunk_data": members("_PyStackChunk", {11: "data"}),
    "frame_size": old_frame({8: "f_blockstack"}) | frame({11: "localsplus"}),
    "frame_previous": old_frame({8: "f_back"}) | frame({11: "previous"}),
    "frame_code": old_frame({8: "f_code"}) | frame({11: "f_code", 13: "f_executable"}),
    "frame_instruction": frame({11: "prev_instr", 13: "instr_ptr"}),
    "frame_lasti": old_frame({8: "f_lasti", 11: ""}),
    "frame_state": old_frame({8: "f_executing", 10: "f_state", 11: ""}),
    "frame_stacktop": frame({11: "stacktop", 14: ""}),
    "frame_stack_pointer": frame({14: "stackpointer"}),
    "frame_is_entry": frame({11: "is_entry", 12: ""}),
    "frame_owner": frame({11: "owner"}),
    "frame_tlbc_index": frame({14: "tlbc_index"}),
    "frame_globals": old_frame({8: "f_globals"}) | frame({11: "f_globals"}),
    "frame_locals": old_frame({8: "f_localsplus"}) | frame({11: "localsplus"}),
    "frame_value_stack": old_frame({8: "f_valuestack", 11: ""}),
    "frame_block_count": old_frame({8: "f_iblock", 11: ""}),
    "frame_object_frame": old_frame({11: "f_frame"}),
    "block_size": {8: "sizeof(PyTryBlock)", 11: ""},
    "block_level": members("PyTryBlock", {8: "b_level", 11: ""}),
    "state_executing": {8: "1", 10: "FRAME_EXECUTING", 11: ""},
    "owner_generator": {11: "FRAME_OWNED_BY_GENERATOR"},
    "owner_first_entry": {12: "FRAME_OWNED_BY_CSTACK", 14: "FRAME_OWNED_BY_INTERPRETER"},
    "code_size": {8: "sizeof(PyCodeObject)"} | code({11: "co_code_adaptive"}),
    "code_file": code({8: "co_filename"}),
    "code_name": code({8: "co_name"}),
    "code_qualname": code({11: "co_qualname"}),
    "code_lines": code({8: "co_lnotab", 10: "co_linetable"}),
    "code_first_line": code({8: "co_firstlineno"}),
    "code_version": code({12: "co_version"}),
    "code_first_traceable": code({11: "_co_firsttraceable"}),
    "code_locals": code({11: "co_nlocalsplus"}),
    "code_stack": code({11: "co_stacksize"}),
    "code_names": code({8: "co_names"}),
    "code_local_names": code({8: "co_varnames", 11: "co_localsplusnames"}),
    "code_local_kinds": code({11: "co_localspluskinds"}),
    "code_cell_names": code({8: "co_cellvars", 11: ""}),
    "code_free_names": code({8: "co_freevars", 11: ""}),
    "code_arguments": code({8: "co_argcount"}),
    "code_keyword_arguments": code({8: "co_kwonlyargcount"}),
    "code_flags": code({8: "co_flags"}),
    "code_executors": code({13: "co_executors", 14: ""}),
    "code_handlers": code({11: "co_exceptiontable"}),
    "code_tlbc": code({14: "co_tlbc"}),
    "tlbc_entries": members("_PyCodeArray", {14: "entries"}),
    "object_size": {8: "sizeof(PyObject)"},
    "object_type": members("PyObject", {8: "ob_type"}),
    "object_length": members("PyVarObject", {8: "ob_size"}),
    "type_name": members("PyTypeObject", {8: "tp_name"}),
    "type_base": members("PyTypeObject", {8: "tp_base"}),
    "type_flags": members("PyTypeObject", {8: "tp_flags"}),
    "type_basic_size": members("PyTypeObject", {8: "tp_basicsize"}),
    "type_dict_offset": members("PyTypeObject", {8: "tp_dictoffset"}),
    "type_shared_keys": members("PyHeapTypeObject", {8: "ht_cached_keys"}),
    "flag_managed_dict": {11: "Py_TPFLAGS_MANAGED_DICT"},
    "flag_inline_values": {13: "Py_TPFLAGS_INLINE_VALUES"},
    "managed_dict_before": {
        11: "-MANAGED_DICT_OFFSET",
        12: "4096 - (long)_PyObject_DictOrValuesPointer((PyObject*)4096)",
        13: "-MANAGED_DICT_OFFSET",
    },
    "managed_values_before": {11: "4096 - (long)_PyObject_ValuesPointer((PyObject*)4096)", 12: ""},
    "bytes_data": members("PyBytesObject", {8: "ob_sval"}),
    "list_items": members("PyListObject", {8: "ob_item"}),
    "long_digits": members("PyLongObject", {8: "ob_digit", 12: "long_value.ob_digit"}),
    "long_tag": members("PyLongObject", {12: "long_value.lv_tag"}),
    "float_value": members("PyFloatObject", {8: "ob_fval"}),
    "function_code": members("PyFunctionObject", {8: "func_code"}),
    "function_closure": members("PyFunctionObject", {8: "func_closure"}),
    "cell_value": members("PyCellObject", {8: "ob_ref"}),
    "tuple_items": members("PyTupleObject", {8: "ob_item"}),
    "method_function": members("PyMethodObject", {8: "im_func"}),
    "builtin_self": members("PyCFunctionObject", {8: "m_self"}),
    "weakref_object": members("PyWeakReference", {8: "wr_object"}),
    "set_mask": members("PySetObject", {8: "mask"}),
    "set_table": members("PySetObject", {8: "table"}),
    "set_used": members("PySetObject", {8: "used"}),
    "generator_frame": members("PyGenObject", {11: "gi_iframe"}),
    "generator_state": members("PyGenObject", {11: "gi_frame_state"}),
    "generator_executing": {11: "FRAME_EXECUTING"},
    "string_length": members("PyASCIIObject", {8: "length"}),
    "string_state": members("PyASCIIObject", {8: "state"}),
    "string_kind_bit": {8: "STATE_BIT(kind)"},
    "string_compact_bit": {8: "STATE_BIT(compact)"},
    "string_ascii_bit": {8: "STATE_BIT(ascii)"},
    "string_ascii_data": {8: "sizeof(PyASCIIObject)"},
    "string_compact_data": {8: "sizeof(PyCompactUnicodeObject)"},
    "dict_keys": members("PyDictObject", {8: "ma_keys"}),
    "dict_values": members("PyDictObject", {8: "ma_values"}),
    "values_items": {8: "0"} | members("PyDictValues", {11: "values"}),
    "values_valid": members("PyDictValues", {13: "valid"}),
    "keys_size": keys({8: "dk_size", 11: ""}),
    "keys_log2_index_bytes": keys({11: "dk_log2_index_bytes"}),
    "keys_kind": keys({11: "dk_kind"}),
    "keys_entry_count": keys({8: "dk_nentries"}),
    "keys_indices": keys({8: "dk_indices"}),
    "debug_size": {13: "sizeof(_Py_DebugOffsets)"},
    "debug_version": debug("version"),
    "debug_free_threaded": debug("free_threaded"),
    "debug_runtime_interpreters": debug("runtime_state.interpreters_head"),
    "debug_interp_next": debug("interpreter_state.next"),
    "debug_interp_id": debug("interpreter_state.id"),
    "debug_interp_threads": debug("interpreter_state.threads_head"),
    "debug_interp_modules": debug("interpreter_state.imports_modules"),
    "debug_interp_gil": debug("interpreter_state.ceval_gil"),
    "debug_interp_gc": debug("interpreter_state.gc"),
    "debug_gc_collecting": debug("gc.collecting"),
    "debug_thread_next": debug("thread_state.next"),
    "debug_thread_interp": debug("thread_state.interp"),
    "debug_thread_pthread": debug("thread_state.thread_id"),
    "debug_thread_tid": debug("thread_state.native_thread_id"),
    "debug_thread_frame": debug("thread_state.current_frame"),
    "debug_thread_chunk": debug("thread_state.datastack_chunk"),
    "debug_frame_previous": debug("interpreter_frame.previous"),
    "debug_frame_code": debug("interpreter_frame.executable"),
    "debug_frame_instruction": debug("interpreter_frame.instr_ptr"),
    "debug_frame_owner": debug("interpreter_frame.owner"),
    "debug_code_size": debug("code_object.co_code_adaptive"),
    "debug_code_file": debug("code_object.filename"),
    "debug_code_lines": debug("code_object.linetable"),
    "debug_object_type": debug("pyobject.ob_type"),
    "debug_string_ascii_data": debug("unicode_object.asciiobject_size"),
}


def expression(field: str, minor: int, free_threaded: bool) -> str:
    """The field's C expression in that version, or an empty string where it does not exist."""
    if field in (WITH_GIL_ONLY if free_threaded else FREE_THREADED_ONLY):
        return ""
    return next((value for since, value in sorted(FIELDS[field].items(), reverse=True) if since <= minor), "")
