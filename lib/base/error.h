#pragma once

#include <exception>
#include <string>
#include <utility>

namespace gpuprof {

enum class ErrorCode {
  kFailed,
  kUsage,
  kNotFound,
  kNotPython,
  kUnsupported,
  kDenied,
  kBusy,
  kUnavailable,
};

// A failure in the user's terms: what went wrong, and what to do about it.
class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string cause, std::string fix = {})
      : code_(code), cause_(std::move(cause)), fix_(std::move(fix)) {}

  ErrorCode code() const { return code_; }
  const std::string& cause() const { return cause_; }
  const std::string& fix() const { return fix_; }
  const char* what() const noexcept override { return cause_.c_str(); }

 private:
  ErrorCode code_;
  std::string cause_;
  std::string fix_;
};

}  // namespace gpuprof
