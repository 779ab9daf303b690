// The files of page/, as embed.cmake joins them.
#pragma once

#include <string_view>

namespace gpuprof::report::viewer {

extern const std::string_view kBody;
extern const std::string_view kStyle;
extern const std::string_view kScript;
extern const std::string_view kScriptSha256;  // 32 bytes.

}  // namespace gpuprof::report::viewer
