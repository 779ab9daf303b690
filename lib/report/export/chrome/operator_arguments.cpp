#include "lib/report/export/chrome/operator_arguments.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "lib/frameworks/torch/operator_inputs.h"
#include "lib/frameworks/torch/tensor_layout.h"

namespace gpuprof::report {
namespace {

// Of text from a job, which need not be what the agent writes.
nlohmann::json dimensions_of(std::string_view tensor) {
  nlohmann::json sizes = nlohmann::json::parse(
      tensor.substr(std::min(tensor.find('['), tensor.size())), nullptr,
      /*allow_exceptions=*/false);
  const bool is_flat =
      sizes.is_array() &&
      std::all_of(sizes.begin(), sizes.end(),
                  [](const nlohmann::json& size) { return size.is_number(); });
  return is_flat ? sizes : nlohmann::json::array();
}

std::string_view type_of_tensor(std::string_view tensor) {
  const auto* known =
      std::ranges::find(frameworks::kDtypes, tensor.substr(0, tensor.find('[')),
                        &frameworks::Dtype::name);
  return known == frameworks::kDtypes.end() ? "" : known->in_traces;
}

template <typename Visit>
void for_each_part(std::string_view text, std::string_view separator,
                   Visit visit) {
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    visit(text.substr(0, end));
    text.remove_prefix(std::min(text.size(), end + separator.size()));
  }
}

}  // namespace

std::string arguments_of_operator(const profile::Frame& frame,
                                  const profile::OperatorCell& cell) {
  nlohmann::json arguments = nlohmann::json::object();
  for_each_part(
      frame.qualified_name, frameworks::kInputSeparator,
      [&](std::string_view input) {
        const bool is_list = input.starts_with('(') && input.ends_with(')');
        arguments["Input type"].push_back(is_list ? "TensorList"
                                                  : type_of_tensor(input));
        nlohmann::json& dimensions = arguments["Input Dims"].emplace_back(
            is_list ? nlohmann::json::array() : dimensions_of(input));
        if (!is_list) return;
        for_each_part(input.substr(1, input.size() - 2),
                      frameworks::kListSeparator, [&](std::string_view tensor) {
                        dimensions.push_back(dimensions_of(tensor));
                      });
      });
  if (cell.flops > 0 && cell.calls > 0 && cell.flops % cell.calls == 0) {
    arguments["flops"] = cell.flops / cell.calls;
  }
  const std::string text = arguments.dump();
  return text.substr(1, text.size() - 2);
}

}  // namespace gpuprof::report
