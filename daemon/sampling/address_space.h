#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "daemon/symbols/target_files.h"
#include "daemon/symbols/unwind/cfi_stepper.h"
#include "lib/os/memory.h"
#include "lib/os/proc/process.h"

namespace gpuprof::sampling {

// Lets the processes of a capture share modules, so that PyTorch's symbols are
// read once. Any thread may use it.
class ModuleCache {
 public:
  // The device, the inode (for the vDSO, a hash), the path, and the user with
  // whose rights debug files are opened.
  using Key = std::tuple<std::uint64_t, std::uint64_t, std::string, uid_t>;

  std::shared_ptr<symbols::Module> find(const Key& key);
  // Returns the one that is then there.
  std::shared_ptr<symbols::Module> add(
      const Key& key, const std::shared_ptr<symbols::Module>& module);
  void forget_unused_if_full();

 private:
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<symbols::Module>> modules_;
};

// A target's mappings: where its stacks end, and which files its code is from.
// It opens those files, so that unwinding needs no access to the process. It
// belongs to the sampling thread; the code maps that it gives out never change.
class AddressSpace {
 public:
  // `interpreter` is any address in the object that holds CPython.
  AddressSpace(const os::Process& process, os::Memory& memory,
               ModuleCache& modules, Address interpreter);

  // Reads the mappings again if there is cause to. Returns whether code()
  // changed.
  bool refresh(const os::Status& status, Nanos time);

  const std::shared_ptr<const symbols::CodeMap>& code() const { return code_; }

  // Copies the stack of a thread that is standing still. It allocates nothing
  // if `copy` has room. `pthread` is the thread's, or zero.
  void copy_stack(const arch::Registers& registers, symbols::StackCopy& copy,
                  Address pthread = 0);

  // The part of a mapping that holds a thread's stack. Zeros if that is not
  // known.
  std::pair<Address, Address> stack_mapping(Address sp, Address pthread);

  // Adds what an interrupt's copy has left out, which must be read from a
  // thread that runs on. So only words that are the same in `before` are kept.
  // Returns whether anything was left out.
  bool complete_stack(const symbols::StackCopy& before,
                      symbols::StackCopy& copy, Address pthread);

  // Whether some files were not opened, for lack of descriptors.
  bool lacks_files() const { return lacks_files_; }

 private:
  std::shared_ptr<symbols::Module> module_of(const os::Mapping& mapping);
  std::shared_ptr<const symbols::TargetFiles> files();
  os::Fd open_file(const os::Mapping& mapping);
  os::Fd copy_from_memory(const os::Mapping& mapping) const;

  const os::Process& process_;
  os::Memory& memory_;
  ModuleCache& modules_;
  ModuleCache own_modules_;  // Copied from this process's memory.
  Address interpreter_;
  symbols::FileRights rights_;
  Address main_stack_start_;
  // Only modules keep it, so a process that brings no new one takes no
  // descriptors.
  std::weak_ptr<const symbols::TargetFiles> files_;
  std::vector<os::Mapping> mappings_;
  std::shared_ptr<const symbols::CodeMap> code_;
  std::uint64_t library_kib_ = 0;
  Nanos refreshed_ = 0;
  bool stale_ = true;
  bool lacks_files_ = false;
};

}  // namespace gpuprof::sampling
