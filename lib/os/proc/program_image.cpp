#include "lib/os/proc/program_image.h"

#include <elf.h>

#include <cerrno>

#include "lib/os/descriptors.h"

namespace gpuprof::os {

std::optional<ProgramImage> ProgramImage::open(const Process& process) {
  ProgramImage image(process.pid());
  image.address_space_ =
      std::make_shared<Fd>(open_at(process.directory(), "mem"));
  const auto vector = *image.address_space_
                          ? read_file("auxv", process.directory())
                          : std::nullopt;
  if (!vector) {
    throw_if_out_of_descriptors();
    if (errno == ENOENT) errno = ESRCH;
    return std::nullopt;
  }
  if (!may_keep(image.address_space_->get(), DescriptorUse::kTarget)) {
    throw OutOfDescriptors();
  }
  const std::byte* entries = std::as_bytes(std::span(*vector)).data();
  for (std::size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector->size();
       at += sizeof(Elf64_auxv_t)) {
    const auto entry = load<Elf64_auxv_t>(entries + at);
    if (entry.a_type == AT_RANDOM) image.token_address_ = entry.a_un.a_val;
  }
  if (!image.memory_.read(image.token_address_, image.token_)) {
    return std::nullopt;
  }
  return image;
}

bool ProgramImage::is_current() {
  // The open file is tied to the old address space, and no target can fake its
  // end. But a vfork() child leaves that space alive in its parent; the random
  // bytes that the kernel gives each exec reveal that case.
  Token token;
  return ::pread(address_space_->get(), token.data(), 1,
                 static_cast<off_t>(token_address_)) == 1 &&
         memory_.read(token_address_, token) && token == token_;
}

}  // namespace gpuprof::os
