#include "tests/unit/cpython/fake_python.h"

namespace gpuprof::cpython {
namespace {

constexpr int kInstructions = 8;

std::string line_table(int minor) {
  using namespace std::string_literals;
  std::string table = minor < 10    ? ""
                      : minor == 10 ? "\x02\x00"s
                                    : "\xD0\x00\x00"s;
  for (int i = 1; i < kInstructions; ++i) {
    table += minor < 11 ? "\x02\x01"s : "\xD8\x00\x00"s;
  }
  return table;
}

}  // namespace

FakePython::FakePython(const ReleaseLayout& release) {
  const Layout& layout = runtime.layout = release.layout;
  runtime.version = release.since;
  runtime.address = allocate(layout.runtime_interpreters + 8);
  thread.interpreter = allocate(layout.interp_threads + 8);
  thread.address = allocate(thread_state_size(layout));
  thread.serial = 1;
  put(runtime.address, layout.runtime_interpreters, thread.interpreter);
  put(thread.interpreter, layout.interp_threads, thread.address);
  put(thread.address, layout.thread_interp, thread.interpreter);
  put(thread.address, layout.thread_serial, thread.serial);
  cframe_ = allocate(32);
  put(thread.address, layout.thread_cframe, cframe_);

  code_type_ = allocate(layout.type_name + 8);
  put(code_type_, layout.type_name,
      add_string("code") + layout.string_ascii_data);
  if (layout.owner_first_entry != kAbsent) {
    set_current(allocate(layout.frame_locals + kWord));
    put(current_, layout.frame_owner,
        static_cast<char>(layout.owner_first_entry));
  }
}

std::size_t FakePython::read_some(Address address, std::span<std::byte> into) {
  if (before_read) before_read(address);
  bytes_read += into.size();
  if (address - kBase >= bytes.size() || into.empty()) return 0;
  const std::size_t size =
      std::min(into.size(), bytes.size() - (address - kBase));
  std::memcpy(into.data(), &bytes[address - kBase], size);
  return size;
}

Address FakePython::allocate(std::size_t size) {
  const Address address = kBase + bytes.size();
  bytes.resize(bytes.size() + (size + 15) / 16 * 16);
  return address;
}

Address FakePython::add_string(const std::string& text) {
  const Layout& layout = runtime.layout;
  const Address object = allocate(layout.string_ascii_data + text.size() + 1);
  put(object, layout.string_length, text.size());
  put(object, layout.string_state,
      1 << layout.string_kind_bit | 1 << layout.string_compact_bit |
          1 << layout.string_ascii_bit);
  text.copy(&bytes[object + layout.string_ascii_data - kBase], text.size());
  return object;
}

Address FakePython::add_code(const std::string& name, int first_line) {
  const Layout& layout = runtime.layout;
  const std::string table = line_table(runtime.version.minor);
  const Address lines = allocate(layout.bytes_data + table.size());
  put(lines, layout.object_length, table.size());
  table.copy(&bytes[lines + layout.bytes_data - kBase], table.size());

  const Address text = add_string(name);
  const Address code = allocate(layout.code_size + 2 * kInstructions);
  put(code, layout.object_type, code_type_);
  put(code, layout.object_length, std::uint64_t{kInstructions});
  put(code, layout.code_name, text);
  put(code, layout.code_qualname, text);
  put(code, layout.code_file, add_string("fake.py"));
  put(code, layout.code_lines, lines);
  put(code, layout.code_first_line, first_line);
  put(code, layout.code_version, ++versions_);
  return code;
}

void FakePython::recompile(Address code, const std::string& name) {
  const Layout& layout = runtime.layout;
  name.copy(&bytes[pointer(code + layout.code_name) + layout.string_ascii_data -
                   kBase],
            name.size());
  put(code, layout.code_version, ++versions_);
}

void FakePython::set_current(Address frame) {
  current_ = frame;
  put(thread.address, runtime.layout.thread_frame, frame);
  put(cframe_, runtime.layout.cframe_frame, frame);
}

Address FakePython::call(Address code, int instruction) {
  const Layout& layout = runtime.layout;
  const Address frame = allocate(layout.frame_locals + kWord);
  put(frame, layout.frame_previous, current_);
  put(frame, layout.frame_code, code);
  put(frame, layout.frame_instruction,
      code + layout.code_size + Address{2} * instruction);
  put(frame, layout.frame_lasti,
      runtime.version.minor == 10 ? instruction : 2 * instruction);
  put(frame, layout.frame_state, static_cast<char>(layout.state_executing));
  put(frame, layout.frame_is_entry, current_ == 0);
  put(frame, layout.frame_stacktop, -1);
  if (current_ != 0) put(current_, layout.frame_stacktop, 0);
  set_current(frame);
  return frame;
}

}  // namespace gpuprof::cpython
