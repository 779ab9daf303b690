#include "daemon/sampling/locals/locals_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lib/base/text.h"
#include "lib/cpython/variables/variables.h"

namespace gpuprof::sampling {
namespace {

// A running thread stands still while its variables are read, so these bound
// its pause.
constexpr int kMaxScopes = 100;
constexpr std::size_t kMaxVariablesOfScope = 100;
constexpr std::size_t kMaxVariablesOfStack = 1000;
// Charged for each on top of its bytes, so that the budget bounds time too.
constexpr std::int64_t kVariableOverhead = 128;

void keep_unchanged(v1::Locals::Scope& scope, const v1::Locals::Scope& later) {
  for (v1::Locals::Variable& variable : *scope.mutable_variables()) {
    const auto same = std::ranges::find(later.variables(), variable.name(),
                                        &v1::Locals::Variable::name);
    if (same != later.variables().end() &&
        same->SerializeAsString() == variable.SerializeAsString()) {
      continue;
    }
    v1::Locals::Variable changing;
    changing.set_name(variable.name());
    changing.set_argument(variable.argument());
    variable = std::move(changing);
  }
}

}  // namespace

LocalsReader::LocalsReader(const os::Process& process,
                           const cpython::Objects& objects,
                           std::int64_t& bytes_left)
    : objects_(objects), values_(objects), bytes_left_(bytes_left) {
  if (const auto build = models::find_tensor_build(process, objects.memory())) {
    tensors_.emplace(objects, build->layout);
  }
}

void LocalsReader::describe_tensor(Address object,
                                   v1::Locals::Variable& variable) {
  const auto tensor = tensors_ ? tensors_->of_object(object) : std::nullopt;
  if (!tensors_ || !tensor) return;
  if (const auto sizes = tensors_->sizes_of(*tensor)) {
    variable.mutable_shape()->mutable_sizes()->Add(sizes->begin(),
                                                   sizes->end());
  }
  const frameworks::TensorFields& fields = tensor->fields;
  if (fields.dtype < frameworks::kDtypes.size()) {
    variable.set_dtype(std::string(frameworks::kDtypes.at(fields.dtype).name));
  }
  if (fields.device == frameworks::TensorDevice::kCpu) {
    variable.set_device("cpu");
  } else if (fields.device == frameworks::TensorDevice::kCuda) {
    variable.set_device(fields.device_index < 0
                            ? "cuda"
                            : fmt::format("cuda:{}", int{fields.device_index}));
  }
}

void LocalsReader::describe(Address object, v1::Locals::Variable& variable) {
  const cpython::Value value = values_.read(object);
  if (value.type.empty()) return;
  variable.set_type(valid_utf8(value.type));
  variable.set_literal(value.literal);
  if (value.text) variable.set_text(*value.text);
  if (value.length) variable.set_length(*value.length);
  describe_tensor(object, variable);
}

v1::Locals::Scope LocalsReader::read_scope(const PlacedFrame& placed,
                                           std::size_t most) {
  const cpython::Code& code = *placed.frame.code;
  const cpython::Variables variables =
      cpython::variables_of(objects_, placed.address, code, most);
  v1::Locals::Scope scope;
  scope.set_function(code.name);
  scope.set_file(code.file);
  scope.set_line(std::max(placed.frame.line, 0));
  scope.set_incomplete(!variables.is_whole);
  for (const cpython::Variable& found : variables.bound) {
    v1::Locals::Variable& variable = *scope.add_variables();
    variable.set_name(found.name);
    variable.set_argument(found.is_argument);
    describe(found.object, variable);
  }
  return scope;
}

v1::Locals LocalsReader::read(std::span<const PlacedFrame> frames,
                              const Check& check) {
  v1::Locals locals;
  std::size_t left = kMaxVariablesOfStack;
  for (auto frame = frames.rbegin();
       frame != frames.rend() && locals.scopes_size() < kMaxScopes &&
       left > 0 && bytes_left_ > 0;
       ++frame) {
    const v1::Locals::Scope& scope = *locals.add_scopes() =
        read_scope(*frame, std::min(left, kMaxVariablesOfScope));
    left -= scope.variables_size();
    bytes_left_ -= static_cast<std::int64_t>(scope.ByteSizeLong()) +
                   kVariableOverhead * (1 + scope.variables_size());
  }
  locals.set_incomplete(std::cmp_less(locals.scopes_size(), frames.size()));
  if (!check || locals.scopes().empty()) return locals;

  std::size_t standing = check();
  std::size_t depth = frames.size();
  for (v1::Locals::Scope& scope : *locals.mutable_scopes()) {
    if (--depth >= standing) continue;
    keep_unchanged(scope, read_scope(frames[depth], kMaxVariablesOfScope));
  }
  standing = std::min(standing, check());
  depth = frames.size();
  for (v1::Locals::Scope& scope : *locals.mutable_scopes()) {
    if (--depth < standing) break;
    scope.clear_variables();
    scope.set_incomplete(true);
  }
  return locals;
}

}  // namespace gpuprof::sampling
