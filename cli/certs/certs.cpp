#include "cli/certs/certs.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "cli/certs/x509.h"
#include "cli/fleet/hosts/hosts.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace gpuprof::cli {
namespace {

using Action = CertsOptions::Action;

constexpr std::uint32_t kAuthorityDays = 3650;
constexpr std::uint32_t kDays = 365;
constexpr std::string_view kAuthority = "ca";

struct Files {
  std::string certificate;
  std::string key;

  Files(const std::filesystem::path& folder, std::string_view name)
      : certificate(folder / fmt::format("{}.crt", name)),
        key(folder / fmt::format("{}.key", name)) {}
};

bool exists(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0;
}

// The file appears whole or not at all.
void write_file(const std::string& path, std::string_view text, mode_t mode,
                bool replace) {
  std::string temporary = path + ".XXXXXX";
  const os::Fd file(::mkostemp(temporary.data(), O_CLOEXEC));
  const bool written =
      file && ::fchmod(file.get(), mode) == 0 &&
      os::write_all(file.get(), text) &&
      (replace ? ::rename : ::link)(temporary.c_str(), path.c_str()) == 0;
  const int error = errno;
  if (file) ::unlink(temporary.c_str());
  if (!written) {
    throw Error(ErrorCode::kFailed,
                fmt::format("cannot write {}: {}", path, errno_text(error)),
                "pass --dir with a folder that you can write");
  }
}

void save(const Files& files, const Identity& identity,
          std::string_view whose) {
  const bool renewed = exists(files.key);
  if (!renewed) write_file(files.key, to_pem(identity.key.get()), 0600, false);
  X509* certificate = identity.certificate.get();
  write_file(files.certificate, to_pem(certificate), 0644, renewed);
  fmt::print("{} {} for {}, valid until {}\n", renewed ? "Renewed" : "Made",
             files.certificate, whose, last_day_of(certificate));
}

void make_authority(const CertsOptions& options) {
  const Files files(options.folder, kAuthority);
  if (exists(files.certificate) || exists(files.key)) {
    throw Error(ErrorCode::kFailed,
                fmt::format("{} has an authority already", options.folder),
                "pass another --dir; the certificates that this one issued "
                "would not work with a new one");
  }
  std::error_code error;  // Writing the key will report it.
  if (std::filesystem::create_directories(options.folder, error)) {
    ::chmod(options.folder.c_str(), 0700);
  }
  Identity authority{.key = make_key(), .certificate = nullptr};
  authority.certificate =
      certify({Role::kAuthority, "gpuprof authority"}, authority.key.get(),
              nullptr, options.days ? options.days : kAuthorityDays);
  save(files, authority, "a new authority");
}

Identity read_authority(const std::string& folder) {
  const Files files(folder, kAuthority);
  if (!exists(files.certificate)) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("there is no authority in {}", folder),
                "run `gpuprof certs init` first, or pass its folder to --dir");
  }
  Identity authority{read_key(files.key), read_certificate(files.certificate)};
  X509* certificate = authority.certificate.get();
  if (X509_check_private_key(certificate, authority.key.get()) != 1) {
    throw Error(
        ErrorCode::kFailed,
        fmt::format("{} is not the key of {}", files.key, files.certificate),
        "put the right file back");
  }
  if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0) {
    throw Error(ErrorCode::kFailed,
                fmt::format("{} expired on {}", files.certificate,
                            last_day_of(certificate)),
                "make a new authority with `gpuprof certs init --dir FOLDER`");
  }
  return authority;
}

bool is_made_of(std::string_view name, std::string_view punctuation) {
  return !name.empty() && name[0] != '.' && name[0] != '-' &&
         std::ranges::all_of(name, [&](unsigned char c) {
           return std::isalnum(c) || punctuation.find(c) != std::string::npos;
         });
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

std::vector<std::string> expand_hosts(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    if (list.starts_with("*.") && is_made_of(list.substr(2), "._-")) {
      add_once(names, list);
      continue;
    }
    for (const Host& host : parse_hosts(list)) {
      if (!is_address(host.name) && !is_made_of(host.name, "._-")) {
        throw Error(ErrorCode::kUsage,
                    fmt::format("'{}' is neither a host's name nor an address",
                                printable(host.name)),
                    "give it as you would to --hosts");
      }
      add_once(names, host.name);
    }
  }
  return names;
}

std::vector<Subject> server_subjects(const CertsOptions& options) {
  const std::vector<std::string> shared = expand_hosts(options.also);
  std::vector<Subject> subjects;
  for (const std::string& name : expand_hosts(options.names)) {
    Subject subject{Role::kServer, name, {name}};
    for (const std::string& host : shared) add_once(subject.hosts, host);
    subjects.push_back(std::move(subject));
  }
  return subjects;
}

std::vector<Subject> client_subjects(const CertsOptions& options) {
  constexpr std::size_t kMaxNameLength = 64;  // By X.509.
  std::vector<Subject> subjects;
  for (const std::string& name : options.names) {
    if (!is_made_of(name, "._-@") || name.size() > kMaxNameLength) {
      throw Error(
          ErrorCode::kUsage,
          fmt::format("'{}' cannot be a client's name", printable(name)),
          "use up to 64 letters, digits and . _ - @, with a space between "
          "names");
    }
    subjects.push_back({Role::kClient, name});
  }
  return subjects;
}

// A certificate is replaced only by one that can do all that it could.
void prepare_renewal(Subject& subject, const Files& files,
                     const Identity& authority) {
  if (!exists(files.certificate)) return;
  const auto refuse = [&](std::string_view reason) {
    throw Error(ErrorCode::kFailed,
                fmt::format("{} exists, and {}", files.certificate, reason),
                "choose another name, or delete that file and its key");
  };
  const Certificate old = read_certificate(files.certificate);
  if (role_of(old.get()) != subject.role) {
    refuse(subject.role == Role::kServer ? "is not a server's"
                                         : "is not a client's");
  }
  if (X509_verify(old.get(), authority.key.get()) != 1) {
    refuse("is another authority's");
  }
  if (!exists(files.key) ||
      X509_check_private_key(old.get(), read_key(files.key).get()) != 1) {
    refuse("its key is not beside it");
  }
  for (const std::string& host : hosts_of(old.get())) {
    add_once(subject.hosts, host);
  }
}

void issue(std::vector<Subject> subjects, const CertsOptions& options) {
  const Identity authority = read_authority(options.folder);
  for (Subject& subject : subjects) {
    if (subject.name == kAuthority) {
      throw Error(ErrorCode::kUsage, "'ca' is the name of the authority",
                  "choose another name");
    }
    prepare_renewal(subject, Files(options.folder, subject.name), authority);
  }
  for (const Subject& subject : subjects) {
    const Files files(options.folder, subject.name);
    Identity identity{exists(files.key) ? read_key(files.key) : make_key(),
                      nullptr};
    identity.certificate = certify(subject, identity.key.get(), &authority,
                                   options.days ? options.days : kDays);
    save(files, identity,
         subject.role == Role::kServer
             ? fmt::format("the server {}", fmt::join(subject.hosts, ", "))
             : fmt::format("the client {}", subject.name));
  }
}

}  // namespace

void make_certificates(const CertsOptions& options) {
  if (options.action != Action::kServer && !options.also.empty()) {
    throw Error(ErrorCode::kUsage, "--also is for `certs server` only",
                "leave it out");
  }
  if (options.action == Action::kInit) {
    if (!options.names.empty()) {
      throw Error(ErrorCode::kUsage, "`certs init` takes no name",
                  "pass a folder to --dir");
    }
    return make_authority(options);
  }
  if (options.names.empty()) {
    throw Error(ErrorCode::kUsage, "a certificate needs a name",
                "as in `gpuprof certs server 'node[01-16]'` or `gpuprof certs "
                "client alice`");
  }
  issue(options.action == Action::kServer ? server_subjects(options)
                                          : client_subjects(options),
        options);
}

}  // namespace gpuprof::cli
