#include <catch2/catch.hpp>
#include <random>

#include "daemon/incidents/triggers/memory_trigger.h"
#include "daemon/incidents/triggers/slowdown_trigger.h"
#include "daemon/incidents/triggers/stall_trigger.h"
#include "daemon/incidents/triggers/standstill_trigger.h"

namespace gpuprof::incidents {
namespace {

// Steps, as a counter that is read ten times a second shows them.
struct CountedJob {
  void step_for(Nanos duration, Nanos step) {
    constexpr Nanos kReading = 100 * kMillisecond;
    for (const Nanos end = time + duration; time < end;) {
      const Nanos next = time + std::uniform_int_distribution(
                                    step * 9 / 10, step * 11 / 10)(random);
      if (unread > 0 && next / kReading != time / kReading) {
        trigger.add(
            {(time / kReading + 1) * kReading, std::exchange(unread, 0)},
            ended);
      }
      time = next;
      ++unread;
    }
  }
  Alarms open() const {
    Alarms alarms;
    trigger.check(alarms);
    return alarms;
  }

  std::minstd_rand random{1};
  Nanos time = 0;
  std::uint32_t unread = 0;
  SlowdownTrigger trigger;
  Alarms ended;
};

// The first alarm about a cgroup of 1 GB, whose job holds `bytes_at(seconds)`.
std::optional<v1::Alarm> first_memory_alarm(
    const std::function<double(double)>& bytes_at, int seconds,
    Nanos training_since = 0, double own_part = 1) {
  constexpr std::uint64_t kLimit = 1'000'000'000;
  MemoryTrigger trigger;
  Alarms alarms;
  for (int second = 1; second < seconds && alarms.empty(); ++second) {
    const Nanos time = second * kSecond;
    trigger.add_process(
        7, time, static_cast<std::uint64_t>(own_part * bytes_at(second)));
    trigger.add_limit(
        {.limit = v1::Alarm::CGROUP,
         .time = time,
         .limit_bytes = kLimit,
         .free_bytes = kLimit - static_cast<std::uint64_t>(bytes_at(second))});
    trigger.check(time, training_since, alarms);
  }
  return alarms.empty() ? std::nullopt : std::optional(alarms.front());
}

}  // namespace

TEST_CASE(
    "steps that become 30% slower raise one alarm, which ends as they "
    "recover") {
  const Nanos step = GENERATE(7, 100, 900, 12'000) * kMillisecond;
  const Nanos stage = std::max(60 * kSecond, 25 * step);
  CountedJob job;
  job.step_for(stage, step);
  const Nanos onset = job.time;
  CHECK(job.open().empty());
  job.step_for(stage, step * 13 / 10);
  REQUIRE(job.open().size() == 1);
  const v1::Alarm alarm = job.open().front();
  CHECK(std::abs(alarm.begin_ns() - onset) <= 2 * std::max(2 * kSecond, step));
  CHECK(to_seconds(alarm.step_ns()) / to_seconds(alarm.usual_step_ns()) ==
        Approx(1.3).margin(0.08));
  job.step_for(stage, step);
  CHECK(job.open().empty());
  CHECK(job.ended.size() == 1);
}

TEST_CASE("regular breaks, and a pace that has always swung, are no slowdown") {
  CountedJob job;
  const bool swings = GENERATE(false, true);
  for (int round = 0; round < 100; ++round) {
    job.step_for(10 * kSecond, 100 * kMillisecond);
    job.step_for(10 * kSecond, swings ? 140 * kMillisecond : 30 * kSecond);
  }
  CHECK(job.open().empty());
  CHECK(job.ended.empty());
}

TEST_CASE("a stall is judged by the longest gap within a usual step") {
  const auto [step, limit] =
      GENERATE(std::pair(100 * kMillisecond, 5 * kSecond),
               std::pair(30 * kSecond, 120 * kSecond));
  StallTrigger trigger;
  Alarms alarms;
  Nanos time = 0;
  for (int i = 0; i < 6; ++i) {
    // The first step compiles.
    time += i == 1 ? 900 * kSecond : step;
    trigger.check(time, alarms);
    trigger.add(time, StallTrigger::Sign::kStep, alarms);
  }
  trigger.check(time + limit - 1, alarms);
  CHECK(alarms.empty());
  trigger.check(time + limit, alarms);
  trigger.add(time + 2 * limit, StallTrigger::Sign::kWork, alarms);
  REQUIRE(alarms.size() == 2);
  CHECK((alarms[0].is_open() && !alarms[1].is_open()));
  CHECK((alarms[0].begin_ns() == time && alarms[1].begin_ns() == time));
}

TEST_CASE("a standstill counts once at each line, and not in a wait for work") {
  const bool awaits_work = GENERATE(false, true);
  StandstillTrigger trigger;
  Alarms alarms;
  for (Nanos time = kSecond; time < 100 * kSecond; time += 11 * kSecond) {
    trigger.add(time, time + 10 * kSecond, {1, awaits_work}, alarms);
    trigger.check(alarms);
    trigger.add(time + 10 * kSecond, time + 11 * kSecond, {2}, alarms);
  }
  CHECK(alarms.size() == (awaits_work ? 0 : 1));
}

TEST_CASE(
    "a leak is told with its rate and the time left, be it fast or slow") {
  const double rate = GENERATE(20e6, 1e6, 30e3);
  const int end = static_cast<int>(800e6 / rate);
  const auto alarm =
      first_memory_alarm([&](double at) { return 200e6 + rate * at; }, end);
  REQUIRE(alarm);
  CHECK(alarm->pid() == 7);
  CHECK(alarm->bytes_per_second() == Approx(rate).epsilon(0.01));
  CHECK(to_seconds(alarm->noticed_ns() + alarm->left_ns()) ==
        Approx(end).epsilon(0.02));
  CHECK(to_seconds(alarm->left_ns()) > end / 2.0);
}

TEST_CASE("a jump, a saw, a start-up and another job's growth are no leak") {
  CHECK_FALSE(first_memory_alarm(
      [](double at) { return at < 100 ? 200e6 : 900e6; }, 2000));
  CHECK_FALSE(first_memory_alarm(
      [](double at) { return 500e6 + 80e6 * std::fmod(at, 5); }, 2000));
  CHECK_FALSE(
      first_memory_alarm([](double at) { return std::min(20e6 * at, 650e6); },
                         2000, 40 * kSecond));
  CHECK_FALSE(
      first_memory_alarm([](double at) { return 10e6 * at; }, 99, 0, 0.01));
}

}  // namespace gpuprof::incidents
