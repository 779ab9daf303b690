#include <catch2/catch.hpp>
#include <functional>

#include "lib/capture/roles.h"
#include "tests/unit/analysis/profile_builder.h"

namespace gpuprof::analysis::testing {
namespace {

constexpr int kUsageTicks = 800;
constexpr Nanos kUsageWindow = kUsageTicks * ProfileBuilder::kPeriod;

// Each is a number of CPUs, on average.
struct CpuRates {
  double cpu = 0;
  double queued = 0;
  double idle = 0;
  double idle_elsewhere = 0;
  double throttled = 0;
};

// A process that runs all the time, on the first `cpus` of the host's eight.
std::uint32_t busy_process(ProfileBuilder& builder, std::uint16_t cpus,
                           CpuRates rates, int openmp_threads = 1) {
  const std::uint32_t main = builder.process();
  builder.spend(main, kUsageTicks, {own("train", 5)});
  for (int i = 1; i < openmp_threads; ++i) {
    Frame root = native("gomp_thread_start");
    root.library = "/env/torch/lib/libgomp-a34b3233.so.1";
    builder.spend(builder.thread_beside(main, "python"), kUsageTicks, {root},
                  running(false));
  }
  const auto total = [](double rate) {
    return static_cast<Nanos>(rate * kUsageWindow);
  };
  builder.process_of(main).pytorch = true;
  Usage& usage = builder.process_of(main).usage;
  usage.readings = {
      {},
      {kUsageWindow, 0, 0, total(rates.cpu), total(rates.queued),
       total(rates.throttled), total(rates.idle), total(rates.idle_elsewhere)}};
  usage.knows_queued = usage.knows_throttled = usage.knows_idle = true;
  usage.host_cpus = 8;
  for (std::uint16_t cpu = 0; cpu < cpus; ++cpu) usage.cpus.push_back(cpu);
  return main;
}

// A loop that waits for its DataLoader all the time, on two full CPUs.
void crowded_loader(ProfileBuilder& builder, int workers) {
  const std::uint32_t main = builder.process();
  builder.spend(
      main, kUsageTicks,
      {own("train", 5), torch("utils/data/dataloader.py", "__next__")},
      blocked("poll"));
  for (int i = 0; i < workers; ++i) {
    const double cpu = 2.0 / workers;
    Process& worker =
        builder.process_of(busy_process(builder, 2, {cpu, 1 - cpu}));
    worker.role = capture::kDataLoaderWorker;
    worker.parent_pid = builder.process_of(main).pid;
  }
}

// In MiB, of a worker that was forked at the start.
struct Pages {
  double resident = 1000;
  double own = 10;
  double faulted = own;
};

Places of_forks(int forks, Nanos period,
                const std::function<Pages(double seconds)>& at) {
  ProfileBuilder builder;
  const int parent = builder.process_of(busy_process(builder, 8, {1})).pid;
  for (int i = 0; i < forks; ++i) {
    Process& fork = builder.process_of(busy_process(builder, 8, {}));
    fork.parent_pid = parent;
    fork.usage.forked_at = 0;
    for (Nanos time = 0; time <= kUsageWindow; time += period) {
      const Pages pages = at(to_seconds(time));
      fork.usage.page_counts.push_back(
          {time, static_cast<std::uint64_t>(pages.resident) << 20,
           static_cast<std::uint64_t>(pages.own) << 20,
           static_cast<std::uint64_t>(pages.faulted) << 8});
    }
  }
  return places(builder.diagnose());
}

}  // namespace

TEST_CASE("pools with more threads than CPUs are told how many to have") {
  ProfileBuilder builder;
  for (int i = 0; i < 4; ++i) busy_process(builder, 8, {2, 6}, 8);
  const Diagnosis diagnosis = builder.diagnose();
  REQUIRE(places(diagnosis) == Places{"cpu_starved :0"});
  CHECK_THAT(first_text(diagnosis),
             Catch::Contains("32 OpenMP threads in 4 processes share 8 CPUs") &&
                 Catch::Contains("75%") &&
                 Catch::Contains("OMP_NUM_THREADS=2,"));
  CHECK_FALSE(diagnosis.findings[0].blames_process);
}

TEST_CASE("twice as many threads as CPUs are too many for one team") {
  ProfileBuilder builder;
  busy_process(builder, 2, {1.7, 0.8, 0.3}, 4);
  CHECK_FALSE(first_details<CpuStarvation>(builder.diagnose()).is_severe);
}

TEST_CASE("a pool must leave room for all else that runs") {
  ProfileBuilder builder;
  busy_process(builder, 8, {3, 29}, 32);
  busy_process(builder, 8, {1, 0});
  CHECK_THAT(first_text(builder.diagnose()),
             Catch::Contains("OMP_NUM_THREADS=3,"));
}

TEST_CASE("each thread that calls OpenMP has a team of its own") {
  ProfileBuilder builder;
  const std::uint32_t main = busy_process(builder, 8, {8, 24}, 29);
  Frame call = native("GOMP_parallel");
  call.library = "/usr/lib/libgomp.so.1";
  for (int i = 0; i < 4; ++i) {
    builder.spend(builder.thread_beside(main, "request"), kUsageTicks,
                  {own("serve", 9), call}, running(false));
  }
  CHECK_THAT(first_text(builder.diagnose()),
             Catch::Contains("32 OpenMP threads share") &&
                 Catch::Contains("OMP_NUM_THREADS=2,"));
}

TEST_CASE("a queue that no setting of the job's explains is no finding") {
  ProfileBuilder builder;
  SECTION("other load") { busy_process(builder, 8, {2, 6}, 8); }
  SECTION("short bursts") { busy_process(builder, 2, {0.2, 3, 1.8}, 32); }
  SECTION("teams that take turns") {
    for (int i = 0; i < 4; ++i) busy_process(builder, 2, {0.3, 0.3}, 2);
  }
  SECTION("a rank too many") {
    for (int i = 0; i < 3; ++i) busy_process(builder, 2, {0.66, 0.34, 0, 6});
  }
  SECTION("pinned, on a full host") { busy_process(builder, 1, {1, 1}); }
  SECTION("others use up the quota") {
    builder.process_of(busy_process(builder, 8, {0.3, 0.7, 4, 0, 2}))
        .usage.cpu_quota = 4;
  }
  SECTION("the GPU is busy anyway") {
    builder.kernel(busy_process(builder, 2, {2, 14}, 16), {own("train", 5)},
                   kMillisecond, kUsageWindow - kMillisecond);
  }
  CHECK(places(builder.diagnose()).empty());
}

TEST_CASE("affinity is the cause where other CPUs are idle") {
  ProfileBuilder builder;
  busy_process(builder, 1, {1, 1, 0, 7});
  CHECK_THAT(first_text(builder.diagnose()),
             Catch::Contains("1 of the host's 8 CPUs") &&
                 Catch::Contains("Widen the affinity"));
}

TEST_CASE("under a quota, the threads must fit the quota") {
  ProfileBuilder builder;
  builder.process_of(busy_process(builder, 8, {2, 6, 6, 0, 6}, 8))
      .usage.cpu_quota = 2;
  const Diagnosis diagnosis = builder.diagnose();
  REQUIRE(diagnosis.findings.size() == 1);
  CHECK_THAT(first_text(diagnosis), Catch::Contains("quota of 2 CPUs") &&
                                        Catch::Contains("OMP_NUM_THREADS=2,"));
}

TEST_CASE("workers that take turns do not outrank what they work on") {
  const int workers = GENERATE(4, 12);
  ProfileBuilder builder;
  crowded_loader(builder, workers);
  const Diagnosis diagnosis = builder.diagnose();
  CHECK(diagnosis.findings.at(0).is<DataLoaderWait>());
  CHECK(diagnosis.findings.back().is<CpuStarvation>() == (workers == 12));
}

TEST_CASE(
    "forks copy on write if private memory grows, and resident does not") {
  const auto copying = [](double time) { return Pages{1000, 20 * time}; };
  CHECK(of_forks(1, kSecond / 2, copying).size() == 1);
  CHECK(of_forks(2, 4 * kSecond, copying).size() == 1);
  // Two counts cannot tell that from one write of the parent's.
  CHECK(of_forks(1, 4 * kSecond, copying).empty());
}

TEST_CASE("other growth of a fork's private memory is no finding") {
  std::function<Pages(double)> at;
  SECTION("it allocates") {
    at = [](double time) { return Pages{1000 + 20 * time, 20 * time}; };
  }
  SECTION("it starts") {
    at = [](double time) { return Pages{1000, 100 * std::min(time, 1.7)}; };
  }
  SECTION("its parent writes") {
    at = [](double time) { return Pages{1000, 20 * time, 0}; };
  }
  CHECK(of_forks(2, kSecond / 2, at).empty());
}

TEST_CASE("only steady growth of resident memory gets a note") {
  const auto notes = [](const std::function<int(int)>& mebibytes) {
    ProfileBuilder builder;
    auto& readings =
        builder.process_of(busy_process(builder, 8, {})).usage.readings;
    readings.clear();
    for (int i = 0; i <= 40; ++i) {
      const auto bytes = static_cast<std::uint64_t>(mebibytes(i)) << 20;
      readings.push_back({i * kUsageWindow / 40, bytes, bytes});
    }
    return builder.diagnose().withheld.size();
  };
  CHECK(notes([](int i) { return 4 * i + i % 3 * 100; }) == 1);
  CHECK(notes([](int i) { return i % 7 * 100; }) == 0);
  CHECK(notes([](int i) { return i < 20 ? 100 : 900; }) == 0);
  CHECK(notes([](int i) { return 50 * std::min(i, 15); }) == 0);
}

}  // namespace gpuprof::analysis::testing
