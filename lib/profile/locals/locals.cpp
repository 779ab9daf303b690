#include "lib/profile/locals/locals.h"

#include "proto/capture.pb.h"

namespace gpuprof::profile {
namespace {

Variable to_variable(const v1::Locals::Variable& record) {
  Variable variable;
  variable.name = record.name();
  variable.is_argument = record.argument();
  variable.type = record.type();
  variable.literal = record.literal();
  if (record.has_text()) variable.text = record.text();
  if (record.has_length()) variable.length = record.length();
  if (record.has_shape()) {
    variable.shape.emplace(record.shape().sizes().begin(),
                           record.shape().sizes().end());
  }
  variable.dtype = record.dtype();
  variable.device = record.device();
  return variable;
}

}  // namespace

Locals to_locals(const v1::Locals& record) {
  Locals locals{.scopes = {}, .incomplete = record.incomplete()};
  for (const v1::Locals::Scope& read : record.scopes()) {
    Scope& scope = locals.scopes.emplace_back();
    scope.function = read.function();
    scope.file = read.file();
    scope.line = static_cast<int>(read.line());
    scope.incomplete = read.incomplete();
    for (const v1::Locals::Variable& variable : read.variables()) {
      scope.variables.push_back(to_variable(variable));
    }
  }
  return locals;
}

// By name and not by position, since a stack also has native frames, and the
// lines that compiled code came from.
std::vector<const Scope*> scopes_of(const Locals& locals,
                                    const StackTree& stacks,
                                    std::span<const FrameId> frames) {
  std::vector<const Scope*> scopes(frames.size());
  std::size_t unmatched = frames.size();
  for (const Scope& scope : locals.scopes) {
    for (std::size_t i = unmatched; i-- > 0;) {
      const Frame& frame = stacks.frame(frames[i]);
      if (frame.kind == Frame::Kind::kPython && frame.line == scope.line &&
          frame.name == scope.function && frame.file == scope.file) {
        scopes[unmatched = i] = &scope;
        break;
      }
    }
  }
  return scopes;
}

}  // namespace gpuprof::profile
