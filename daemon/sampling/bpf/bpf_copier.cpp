#include "daemon/sampling/bpf/bpf_copier.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "daemon/sampling/bpf/bpf_support.h"
#include "daemon/sampling/bpf/exchange.h"
#include "lib/arch/stopped_thread.h"
#include "lib/os/descriptors.h"

// From CMakeLists.txt.
extern "C" const std::byte gpuprof_bpf_program;
extern "C" const std::size_t gpuprof_bpf_program_size;

namespace gpuprof::sampling {
namespace {

static_assert(arch::kSavedRegisters <= kMaxRegisters);
static_assert(os::ListRequest::kHeaderSize == kRecordHeaderBytes);

// The one way to run a program on demand, in an interrupt on a chosen CPU. perf
// reads its counters so.
bool run_program(int program, std::optional<std::uint32_t> cpu) {
  bpf_test_run_opts options{};
  options.sz = sizeof options;
  options.flags = cpu ? BPF_F_TEST_RUN_ON_CPU : 0;
  options.cpu = cpu.value_or(0);
  return ::bpf_prog_test_run_opts(program, &options) == 0 &&
         options.retval == kThreadFound;
}

int program_named(const bpf_object& object, const char* name) {
  return ::bpf_program__fd(::bpf_object__find_program_by_name(&object, name));
}

}  // namespace

BpfCopier::BpfCopier()
    : object_(nullptr, ::bpf_object__close),
      exchange_(nullptr,
                [](Exchange* shared) { ::munmap(shared, sizeof *shared); }) {
  if (const auto obstacle = why_no_bpf()) throw Error(*obstacle);
  {
    // libbpf keeps what it has learnt of the kernel in global variables.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    ::libbpf_set_print(nullptr);
    bpf_object_open_opts options{};
    options.sz = sizeof options;
    options.object_name = "gpuprof";
    object_.reset(::bpf_object__open_mem(&gpuprof_bpf_program,
                                         gpuprof_bpf_program_size, &options));
    if (!object_ || ::bpf_object__load(object_.get()) != 0) {
      os::throw_if_out_of_descriptors();
      throw bpf_refusal(errno);
    }
  }
  void* shared =
      ::mmap(nullptr, sizeof(Exchange), PROT_READ | PROT_WRITE, MAP_SHARED,
             ::bpf_object__find_map_fd_by_name(object_.get(), ".bss"), 0);
  if (shared == MAP_FAILED) throw bpf_refusal(errno);
  exchange_.reset(static_cast<Exchange*>(shared));
  exchange_->register_count = arch::kSavedRegisters;
  exchange_->stack_pointer_index = arch::kSavedStackPointer;
  exchange_->red_zone = arch::kRedZone;
  find_program_ = program_named(*object_, "find_thread");
  copy_program_ = program_named(*object_, "copy_thread");

  // The program follows the kernel's own structures, so try it on this thread.
  const os::Fd own = os::open_at(AT_FDCWD, "/proc/thread-self/stat");
  if (!own) os::throw_if_out_of_descriptors();
  if (!find(own.get()) || !run_program(copy_program_, std::nullopt)) {
    throw bpf_refusal(ENOTSUP);
  }
}

arch::Registers BpfCopier::registers() const {
  return arch::registers_from(std::as_bytes(std::span(exchange_->registers)));
}

std::optional<BpfCopier::Whereabouts> BpfCopier::find(int file) {
  exchange_->descriptor = file;
  if (file < 0 || !run_program(find_program_, std::nullopt)) {
    return std::nullopt;
  }
  return Whereabouts{exchange_->is_on_cpu != 0, exchange_->cpu, exchange_->tid,
                     exchange_->switches, registers()};
}

void BpfCopier::send(const os::CopyPlan& plan) {
  Exchange& shared = *exchange_;
  shared.range_count = std::min<std::size_t>(plan.ranges.size(), kMaxRanges);
  for (std::size_t i = 0; i < shared.range_count; ++i) {
    shared.ranges[i].address = plan.ranges[i]->address;
    shared.ranges[i].size = plan.ranges[i]->into.size();
  }
  shared.list_count = std::min<std::size_t>(plan.lists.size(), kMaxLists);
  for (std::size_t i = 0; i < shared.list_count; ++i) {
    const os::ListRequest& request = *plan.lists[i];
    ExchangedList& list = shared.lists[i] = {};
    list.head = request.head;
    list.head_offset = request.head_offset;
    list.next_offset = request.next_offset;
    list.node_size = request.node_size;
    list.pointer_offset = request.pointer_offset;
    list.pointee_offset = request.pointee_offset;
    list.pointee_size = request.pointee_size;
    list.marked = request.marked;
    list.second_pointer_offset = request.second_pointer_offset;
    list.word_offset = request.word_offset;
  }
}

// Sizes may come from the target, and the program cuts those that are too
// large.
void BpfCopier::receive(const os::CopyPlan& plan) const {
  const Exchange& shared = *exchange_;
  for (std::size_t i = 0; i < plan.ranges.size(); ++i) {
    os::ReadRequest& request = *plan.ranges[i];
    request.done = i < shared.range_count && shared.ranges[i].done != 0 &&
                   request.into.size() <= kMaxRangeBytes;
    if (!request.done) continue;
    std::memcpy(request.into.data(), shared.ranges[i].bytes,
                request.into.size());
  }
  std::span<const std::byte> records = std::as_bytes(std::span(shared.records));
  bool fits = true;
  for (std::size_t i = 0; i < plan.lists.size(); ++i) {
    os::ListRequest& request = *plan.lists[i];
    fits = fits && i < shared.list_count &&
           request.node_size <= kMaxNodeBytes &&
           request.pointee_size <= kMaxPointeeBytes;
    request.done = fits && shared.lists[i].done != 0;
    if (!request.done) continue;
    const ExchangedList& list = shared.lists[i];
    request.first = list.first;
    request.rest = list.rest;
    request.records = records.first(list.count * request.record_size());
    records = records.subspan(request.records.size());
  }
}

std::optional<BpfCopier::Copy> BpfCopier::interrupt(
    pid_t pid, pid_t tid, const Whereabouts& seen,
    std::pair<Address, Address> stack_mapping, const os::CopyPlan& plan) {
  Exchange& shared = *exchange_;
  shared.tid = seen.host_tid;
  shared.stack_mapping_start = stack_mapping.first;
  shared.stack_mapping_end = stack_mapping.second;
  send(plan);
  if (!run_program(copy_program_, seen.cpu)) return std::nullopt;
  // The most that it can copy takes less. More is a hypervisor's doing.
  constexpr Nanos kLongestRun = kMillisecond;
  pauses_.push_back(
      {pid, tid, std::min(static_cast<Nanos>(shared.elapsed_ns), kLongestRun)});
  receive(plan);
  return Copy{registers(), shared.stack_start,
              std::as_bytes(std::span(shared.stack))
                  .first(shared.stack_end - shared.stack_start)};
}

}  // namespace gpuprof::sampling
