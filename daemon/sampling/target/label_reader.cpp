#include "daemon/sampling/target/label_reader.h"

#include <functional>

#include "daemon/discovery/labels.h"
#include "lib/base/text.h"
#include "lib/cpython/interpreters.h"
#include "lib/os/scheduling.h"

namespace gpuprof::sampling {

void read_thread_names(const cpython::Objects& objects, Address interpreter,
                       pid_t pid, const os::Process* process,
                       std::vector<ThreadName>& threads) {
  if (threads.empty()) return;
  const auto names = cpython::thread_names(objects, interpreter);
  for (auto& [tid, pthread, name] : threads) {
    // threading calls a thread that C code started "Dummy-N". Its system name
    // says more.
    if (const auto found = names.find(pthread);
        found != names.end() && !found->second.starts_with("Dummy-")) {
      name = found->second;
    } else if (tid == pid && names.empty()) {
      name = "MainThread";  // As threading will call it, once it is imported.
    } else if (process != nullptr && pthread == 0) {
      name =
          valid_utf8(process->thread_status(tid).value_or(os::Status{}).name);
    }
  }
}

Labels read_labels(Program program, bool uses_cuda,
                   std::vector<ThreadName> threads) {
  const Nanos began = now(CLOCK_THREAD_CPUTIME_ID);
  const auto process = os::Process::open(program.pid);
  if (!process || program.interpreter == 0) return {};
  const cpython::Objects objects(program.image.memory(),
                                 program.runtime.layout);
  Labels labels{.process = {}, .threads = std::move(threads)};
  read_thread_names(objects, program.interpreter, program.pid, &*process,
                    labels.threads);
  labels.process.set_cuda(uses_cuda);
  discovery::label_from_environment(*process, objects, program.interpreter,
                                    labels.process);
  discovery::describe_launch(*process, objects, program.interpreter,
                             labels.process);
  labels.cost = now(CLOCK_THREAD_CPUTIME_ID) - began;
  if (!program.image.is_current()) return {};
  return labels;
}

std::future<Labels> LabelReader::read(Program program, bool uses_cuda,
                                      std::vector<ThreadName> threads) {
  if (!thread_.joinable()) {
    thread_ = std::jthread(std::bind_front(&LabelReader::run, this));
  }
  std::packaged_task<Labels()> task(std::bind_front(
      read_labels, std::move(program), uses_cuda, std::move(threads)));
  std::future<Labels> labels = task.get_future();
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  queued_.notify_one();
  return labels;
}

void LabelReader::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "labels");
  os::run_in_background();
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [this] { return !tasks_.empty(); }) &&
         !stop.stop_requested()) {
    std::packaged_task<Labels()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace gpuprof::sampling
