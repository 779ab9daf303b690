// Cython names its C functions after the Python ones, as in
// "__pyx_pw_5numpy_6random_6mtrand_11RandomState_23beta".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpuprof::frameworks {

struct CythonFunction {
  std::string name;  // As "numpy.random.mtrand.RandomState.beta".
  // It unpacks the arguments and calls the body, unless that is inlined.
  bool is_wrapper = false;
};

// Empty for any other function. `library` is the path of its file.
std::optional<CythonFunction> cython_function(std::string_view symbol,
                                              std::string_view library);

// Whether it is a helper of Cython's that only passes a call on.
bool is_cython_plumbing(std::string_view symbol);

}  // namespace gpuprof::frameworks
