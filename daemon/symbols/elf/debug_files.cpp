#include "daemon/symbols/elf/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

namespace gpuprof::symbols {
namespace {

std::string path_by_id(const std::string& id) {
  return fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", id.substr(0, 2),
                     id.substr(2));
}

std::uint32_t checksum(const ElfFile& file) {
  const auto sum =
      ::crc32_z(0, reinterpret_cast<const Bytef*>(file.bytes().data()),
                file.bytes().size());
  MappedFile::evict(file.bytes());
  return static_cast<std::uint32_t>(sum);
}

template <typename Matches>
std::unique_ptr<ElfFile> first_match(const std::vector<std::string>& paths,
                                     const std::string& id,
                                     const DebugSource& source,
                                     Matches matches) {
  const auto if_it_matches = [&](os::Fd opened) {
    auto file = std::make_unique<ElfFile>(std::move(opened));
    if (file->handle() == nullptr || !matches(*file)) file.reset();
    return file;
  };
  for (os::Fd& opened : source.open(paths)) {
    if (auto file = if_it_matches(std::move(opened))) return file;
  }
  return id.empty() ? nullptr : if_it_matches(source.download(id));
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& binary,
                                         const std::string& path,
                                         const DebugSource& source) {
  const std::string& id = binary.build_id();
  std::vector<std::string> paths;
  if (!id.empty()) paths.push_back(path_by_id(id));

  GElf_Word sum = 0;
  const char* link = ::dwelf_elf_gnu_debuglink(binary.handle(), &sum);
  if (link != nullptr && std::strchr(link, '/') == nullptr) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    for (const std::string& place :
         {folder, folder + ".debug/", "/usr/lib/debug" + folder}) {
      if (place + link != path) paths.push_back(place + link);
    }
  }
  return first_match(paths, id, source, [&](const ElfFile& file) {
    return id.empty() ? checksum(file) == sum : file.build_id() == id;
  });
}

std::unique_ptr<ElfFile> find_shared_debug_file(const ElfFile& debug,
                                                const DebugSource& source) {
  const ElfFile::Section* link = debug.section(".gnu_debugaltlink");
  if (link == nullptr) return nullptr;
  // A path, a zero byte, and the build id.
  const auto end = std::ranges::find(link->bytes, std::byte{0});
  if (end == link->bytes.end() || end + 1 == link->bytes.end()) return nullptr;
  const std::string path(reinterpret_cast<const char*>(link->bytes.data()),
                         end - link->bytes.begin());
  const std::string id = to_hex({end + 1, link->bytes.end()});
  if (id.size() > 2 * ElfFile::kMaxBuildIdBytes) return nullptr;
  return first_match(
      {path_by_id(id), path}, id, source,
      [&](const ElfFile& file) { return file.build_id() == id; });
}

}  // namespace gpuprof::symbols
