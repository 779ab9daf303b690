# Writes OUTPUT, which defines what assets.h declares, from the files BODY, STYLES and SCRIPTS.
foreach(part BODY STYLES SCRIPTS)
  set(text_${part} "")
  foreach(file IN LISTS ${part})
    file(READ ${file} text)
    string(APPEND text_${part} "${text}")
  endforeach()
endforeach()
string(PREPEND text_SCRIPTS "\"use strict\";\n")
string(SHA256 digest "${text_SCRIPTS}")
string(REGEX REPLACE ".." "\\\\x\\0" digest ${digest})

file(WRITE ${OUTPUT} "#include \"lib/report/viewer/assets.h\"
namespace gpuprof::report::viewer {
using namespace std::string_view_literals;
const std::string_view kBody = R\"asset(${text_BODY})asset\"sv;
const std::string_view kStyle = R\"asset(${text_STYLES})asset\"sv;
const std::string_view kScript = R\"asset(${text_SCRIPTS})asset\"sv;
const std::string_view kScriptSha256 = \"${digest}\"sv;
}
")
