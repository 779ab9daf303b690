#include "lib/cpython/builtins/uncaught_exception.h"

#include <utility>

namespace gpuprof::cpython {
namespace {

constexpr std::size_t kLongestMessage = 200;
constexpr std::size_t kDeepestTraceback = 2048;

// After the object's header, in all supported versions.
struct TracebackFields {
  Address next;
  Address frame;
  std::int32_t byte_offset;
};

bool is_main_program(const Code& code) {
  return code.name == "<module>" || code.name == "_run_module_as_main";
}

Address code_of_frame_object(const Objects& objects, Address frame) {
  return objects.memory().pointer(objects.frame_in(frame) +
                                  objects.layout().frame_code) &
         ~(kWord - 1);
}

std::vector<Frame> frames_of(const Objects& objects, CodeCache& codes,
                             Address traceback) {
  std::vector<Frame> frames;
  while (frames.size() < kDeepestTraceback &&
         objects.type_name(traceback) == "traceback") {
    const auto fields = objects.memory().value<TracebackFields>(
        traceback + objects.layout().object_size);
    auto code = fields
                    ? codes.read(code_of_frame_object(objects, fields->frame))
                    : nullptr;
    if (!code) return {};
    const int line = code->lines.line_at(fields->byte_offset);
    frames.push_back({std::move(code), line});
    traceback = fields->next;
  }
  return frames;
}

// The first argument that is text, since that of an OSError is a number.
std::string message_of(const Objects& objects, Address exception) {
  constexpr std::size_t kArgumentsTried = 4;
  std::vector<Address> arguments = objects.tuple_items(objects.memory().pointer(
      exception + objects.layout().object_size + kWord));
  arguments.resize(std::min(arguments.size(), kArgumentsTried));
  for (const Address argument : arguments) {
    if (objects.shape_of(argument) != Shape::kString) continue;
    const auto text = objects.string(argument, kLongestMessage);
    if (!text) break;
    const std::size_t end = text->utf8.find('\n');
    return text->utf8.substr(0, end) +
           (text->truncated && end == std::string::npos ? "..." : "");
  }
  return {};
}

}  // namespace

std::optional<UncaughtException> uncaught_exception(const Objects& objects,
                                                    CodeCache& codes,
                                                    Address interpreter,
                                                    const Stack& main_stack) {
  if (main_stack.truncated || main_stack.unsettled ||
      (!main_stack.frames.empty() &&
       is_main_program(*main_stack.frames.front().code))) {
    return std::nullopt;
  }
  const auto of_sys = objects.attributes(objects.module(interpreter, "sys"));
  const Objects::Item* exception = objects.find_item(of_sys, "last_value");
  const Objects::Item* traceback = objects.find_item(of_sys, "last_traceback");
  // An interactive interpreter, which has a prompt, goes on after an exception.
  if (exception == nullptr || traceback == nullptr ||
      objects.find_item(of_sys, "ps1") != nullptr ||
      !objects.is_instance(exception->value, "BaseException")) {
    return std::nullopt;
  }
  UncaughtException found{objects.type_name(exception->value),
                          message_of(objects, exception->value),
                          frames_of(objects, codes, traceback->value)};
  // pytest and debuggers set those too, for exceptions that they have caught.
  if (found.traceback.empty() ||
      !is_main_program(*found.traceback.front().code)) {
    return std::nullopt;
  }
  return found;
}

}  // namespace gpuprof::cpython
