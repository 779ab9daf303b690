#include "lib/report/json/json_locals.h"

#include "lib/report/words/locals/variables.h"

namespace gpuprof::report {
namespace {

Json variable_json(const profile::Variable& variable) {
  Json json = {{"name", variable.name},
               {"argument", variable.is_argument},
               {"type", variable.type},
               {"value", value_text(variable)}};
  if (variable.text) json["text"] = *variable.text;
  if (variable.length) json["length"] = *variable.length;
  if (variable.shape) json["shape"] = *variable.shape;
  if (!variable.dtype.empty()) json["dtype"] = variable.dtype;
  if (!variable.device.empty()) json["device"] = variable.device;
  return json;
}

}  // namespace

void add_locals(const profile::Locals& locals, const profile::StackTree& stacks,
                profile::StackId stack, Json& frames) {
  const auto scopes = scopes_of(locals, stacks, stacks.frames(stack));
  for (std::size_t i = 0; i < scopes.size(); ++i) {
    if (scopes[i] == nullptr) continue;
    Json variables = Json::array();
    for (const profile::Variable& variable : scopes[i]->variables) {
      variables.push_back(variable_json(variable));
    }
    frames[i]["locals"] = std::move(variables);
    frames[i]["locals_complete"] = !scopes[i]->incomplete;
  }
}

}  // namespace gpuprof::report
