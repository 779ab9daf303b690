#include "cli/certs/certs.h"

#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/commands/flags/values.h"
#include "lib/base/error.h"

namespace gpuprof::cli {
namespace {

CertsOptions::Action parse_certs_action(const std::string& text) {
  if (text == "init") return CertsOptions::Action::kInit;
  if (text == "server") return CertsOptions::Action::kServer;
  if (text == "client") return CertsOptions::Action::kClient;
  throw Error(ErrorCode::kUsage, fmt::format("certs cannot '{}'", text),
              "choose from init, server and client");
}

struct CertsFlags {
  CertsOptions options;

  void declare(FlagSet& set) {
    const auto on_action = [this](const std::string& text) {
      options.action = parse_certs_action(text);
    };
    set.option("action", "init|server|client",
               "Make the authority, or have it issue certificates", on_action)
        .required()
        .at_most_once();
    set.option(
           "names", "NAME", "Hosts, as for --hosts, or clients",
           [this](const std::string& text) { options.names.push_back(text); })
        .any_number();
    set.option("--dir", "FOLDER",
               "Where they are kept (default: gpuprof-certs)",
               [this](const std::string& text) { options.folder = text; });
    set.option(
        "--also", "NAME",
        "Another name or address of each server; may be repeated",
        [this](const std::string& text) { options.also.push_back(text); });
    set.option("--days", "N", "How long they are valid",
               [this](const std::string& text) {
                 options.days = parse_count("--days", text);
               });
  }
};

int certs_main(const CertsFlags& flags) {
  make_certificates(flags.options);
  return kDone;
}

}  // namespace

Command certs_command() {
  return {
      {.name = "certs",
       .summary = "Make a certificate authority, and certificates for TCP",
       .examples = {"gpuprof certs init", "gpuprof certs server 'node[01-16]'",
                    "gpuprof certs client alice"}},
      certs_main};
}

}  // namespace gpuprof::cli
