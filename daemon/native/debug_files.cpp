#include "daemon/native/debug_files.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

namespace gpuprof::native {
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
                                     const Roots& roots, Matches matches) {
  for (const auto& root : roots) {
    for (const std::string& path : paths) {
      os::Fd opened = os::open_regular_in_root(root->get(), path);
      if (!opened) continue;
      auto file = std::make_unique<ElfFile>(std::move(opened));
      if (file->handle() != nullptr && matches(*file)) return file;
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& binary,
                                         const std::string& path,
                                         const Roots& roots) {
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
  return first_match(paths, roots, [&](const ElfFile& file) {
    return id.empty() ? checksum(file) == sum : file.build_id() == id;
  });
}

std::unique_ptr<ElfFile> find_shared_debug_file(const ElfFile& debug,
                                                const Roots& roots) {
  const ElfFile::Section* link = debug.section(".gnu_debugaltlink");
  if (link == nullptr) return nullptr;
  // A path, a zero byte, and the build id.
  const auto end = std::ranges::find(link->bytes, std::byte{0});
  if (end == link->bytes.end() || end + 1 == link->bytes.end()) return nullptr;
  const std::string path(reinterpret_cast<const char*>(link->bytes.data()),
                         end - link->bytes.begin());
  const std::string id = to_hex({end + 1, link->bytes.end()});
  return first_match({path_by_id(id), path}, roots, [&](const ElfFile& file) {
    return file.build_id() == id;
  });
}

}  // namespace gpuprof::native
