// Each reason for a wait for the DataLoader has its own advice.
#include <catch2/catch.hpp>

#include "lib/capture/roles.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

using Bottleneck = DataLoaderWait::Bottleneck;

Frame next_batch() { return torch("utils/data/dataloader.py", "__next__"); }
Frame fetch_batch() { return torch("utils/data/_utils/fetch.py", "fetch"); }
Frame worker_loop() {
  return torch("utils/data/_utils/worker.py", "_worker_loop");
}
Frame queue_get() {
  return python("/usr/lib/python3.12/multiprocessing/queues.py", "get");
}
Frame select_ready() {
  return python("/usr/lib/python3.12/selectors.py", "select");
}

struct LoadingJob : ProfileBuilder {
  std::uint32_t main = process();

  // Ten steps of 100 ms, of which `ticks` are spent in the loader.
  void load(int ticks, Stack frames, const State& state = running()) {
    frames.insert(frames.begin(), {own("train", 10), next_batch()});
    for (int step = 0; step < 10; ++step) {
      spend(main, ticks, frames, state)
          .spend(main, 10 - ticks, {own("train", 20)});
    }
  }
  void wait_for_workers() {
    load(5, {queue_get(), select_ready()}, blocked("poll"));
  }

  // It is in the dataset for `busy` ticks of 100.
  void add_worker(int busy, int starting = 0) {
    const std::uint32_t worker = process();
    process_of(worker).role = capture::kDataLoaderWorker;
    process_of(worker).parent_pid = process_of(main).pid;
    if (starting > 0) spend(worker, starting, {own("<module>", 1)});
    if (busy > 0) {
      spend(worker, busy, {worker_loop(), fetch_batch(), own("decode", 5)});
    }
    spend(worker, 100 - busy, {worker_loop(), queue_get(), select_ready()},
          blocked("poll"));
  }
};

std::string first_advice(const Diagnosis& diagnosis) {
  return report::wording_of(diagnosis.findings.at(0)).advice;
}

}  // namespace

TEST_CASE("a loader without workers is blamed at its dataset's line") {
  const int ticks = GENERATE(1, 4);
  LoadingJob job;
  job.load(ticks, {fetch_batch(), own("augment", 3)});
  const Diagnosis diagnosis = job.diagnose();
  if (ticks == 1) {
    CHECK(diagnosis.findings.empty());
    return;
  }
  CHECK(places(diagnosis) == Places{"data_loader train.py:3"});
  CHECK(diagnosis.findings.at(0).lost == 400 * kMillisecond);
  CHECK(
      first_text(diagnosis) ==
      "MainThread spent 40% of 1.0 s waiting for the DataLoader in train "
      "(train.py:10). It loads in that same thread, and 100% of its time is in "
      "augment (train.py:3). Give it num_workers, or make that line cheaper.");
}

TEST_CASE("workers are not advised where PyTorch's own indexing is slow") {
  LoadingJob job;
  job.load(6, {fetch_batch(), torch("utils/data/dataset.py", "__getitem__")});
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"data_loader train.py:10"});
  CHECK_THAT(first_advice(diagnosis), Catch::StartsWith("Index whole batches"));
}

TEST_CASE("a wait for the loader is followed into its busy workers") {
  const int starting = GENERATE(0, 50);
  LoadingJob job;
  job.wait_for_workers();
  job.add_worker(90, starting);
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"data_loader train.py:5"});
  const auto& wait = first_details<DataLoaderWait>(diagnosis);
  CHECK(wait.bottleneck == Bottleneck::kBusyWorkers);
  CHECK(wait.waits_at->line == 10);
  CHECK(wait.at_place == 900 * kMillisecond);
  CHECK(wait.workers_busy == Approx(0.9));
  CHECK(wait.slow_start.has_value() == (starting > 0));
  CHECK_THAT(first_advice(diagnosis), Catch::Contains("raise num_workers"));
}

TEST_CASE("more workers are advised only if there is a CPU for them") {
  LoadingJob job;
  job.wait_for_workers();
  job.add_worker(90);
  Diagnosis diagnosis = job.diagnose();
  auto& wait = std::get<DataLoaderWait>(diagnosis.findings.at(0).details);
  wait.spare_cpus = 0.1;
  CHECK_THAT(first_advice(diagnosis), !Catch::Contains("num_workers"));
  wait.loading_blocks = true;
  CHECK_THAT(first_advice(diagnosis), Catch::Contains("raise num_workers"));
}

TEST_CASE("idle workers are not what is slow") {
  const auto bottleneck =
      GENERATE(Bottleneck::kSampler, Bottleneck::kReceiving,
               Bottleneck::kPinningThread, Bottleneck::kIdleWorkers);
  LoadingJob job;
  if (bottleneck == Bottleneck::kSampler) {
    job.load(
        6, {torch("utils/data/dataloader.py", "_next_index"), own("order", 7)});
  } else if (bottleneck == Bottleneck::kReceiving) {
    job.load(6,
             {queue_get(),
              torch("multiprocessing/reductions.py", "rebuild_storage_fd")},
             blocked("read"));
  } else {
    job.wait_for_workers();
  }
  if (bottleneck == Bottleneck::kPinningThread) {
    job.spend(job.thread_beside(job.main, "pin"), 100,
              {torch("utils/data/_utils/pin_memory.py", "_pin_memory_loop"),
               queue_get()});
  }
  job.add_worker(2);
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{bottleneck == Bottleneck::kSampler
                                        ? "data_loader train.py:7"
                                        : "data_loader train.py:10"});
  CHECK(first_details<DataLoaderWait>(diagnosis).bottleneck == bottleneck);
  CHECK_THAT(first_advice(diagnosis), !Catch::Contains("raise num_workers"));
  CHECK(first_advice(diagnosis).empty() ==
        (bottleneck == Bottleneck::kIdleWorkers));
}

TEST_CASE("receiving is not the cause while the workers are fully busy") {
  LoadingJob job;
  job.load(6, {queue_get()}, blocked("read"));
  job.add_worker(90);
  CHECK(places(job.diagnose()) == Places{"data_loader train.py:5"});
}

TEST_CASE("without its workers, the wait itself is the place") {
  LoadingJob job;
  job.wait_for_workers();
  const Diagnosis diagnosis = job.diagnose();
  CHECK(places(diagnosis) == Places{"data_loader train.py:10"});
  CHECK_THAT(first_text(diagnosis), Catch::Contains("No worker was seen"));
}

}  // namespace gpuprof::analysis::testing
