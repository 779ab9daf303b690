#include "lib/profile/chunks/profile_loader.h"

#include <algorithm>
#include <utility>

#include "lib/capture/reader.h"
#include "lib/profile/chunks/recording/recording_loader.h"
#include "lib/profile/code/backward_ties.h"
#include "lib/profile/code/ownership.h"
#include "lib/profile/code/user_phases.h"
#include "lib/profile/kernels/collective_kernels.h"
#include "lib/profile/time_limits.h"

namespace gpuprof::profile {
namespace {

// Everything but the tables, the samples and the events.
void add_descriptions(const v1::Chunk& chunk, Producer& producer,
                      Profile& profile) {
  const std::string& remote = profile.captures[producer.capture()].remote_host;
  for (const v1::Process& record : chunk.processes()) {
    const std::size_t index = producer.process(record.id(), profile);
    const DroppedEvents dropped = profile.processes[index].dropped;
    profile.processes[index] = to_process(record);
    profile.processes[index].dropped = dropped;
    profile.processes[index].is_remote = !remote.empty();
    profile.processes[index].host = remote.empty() ? producer.host() : remote;
    profile.processes[index].capture = producer.capture();
  }
  for (const v1::Thread& record : chunk.threads()) {
    const std::uint32_t index = producer.thread(record.id(), profile);
    profile.threads[index] = {producer.process(record.process(), profile),
                              record.tid(), record.namespace_tid(),
                              record.name()};
  }
  for (const v1::Task& task : chunk.tasks()) {
    profile.tasks.push_back({producer.process(task.process(), profile),
                             task.name(), producer.stack(task.stack()),
                             task.greenlet(), to_locals(task.locals())});
  }
  for (const v1::Locals& locals : chunk.locals()) {
    profile.locals[producer.thread(locals.thread(), profile)] =
        to_locals(locals);
  }
  for (const v1::Notice& notice : chunk.notices()) {
    profile.notices.push_back(
        {remote.empty() ? notice.text() : remote + ": " + notice.text(),
         notice.fix(), notice.target_failed(),
         capture::code_of_notice(notice.code(), notice.text()), notice.pid()});
  }
  if (const v1::CountedSteps& steps = chunk.steps(); chunk.has_steps()) {
    CountedSteps& counted = profile.captures[producer.capture()].steps = {
        steps.tid(), steps.function(), steps.sampled()};
    for (int i = 0; i < std::min(steps.start_ns_size(), steps.end_ns_size());
         ++i) {
      counted.times.emplace_back(bounded(steps.start_ns(i)),
                                 bounded(steps.end_ns(i)));
    }
  }
  if (chunk.end().reason() == v1::End::STOPPED) profile.stopped_early = true;
}

void add_sources(const v1::Chunk& chunk, const Producer& producer,
                 Sources& sources) {
  constexpr std::size_t kLongestQuote = 1024;
  for (const v1::Source& source : chunk.sources()) {
    for (const std::uint32_t id : source.processes()) {
      if (const auto process = producer.known_process(id)) {
        sources.assign(*process, source.path(), source.digest());
      }
    }
    for (int i = 0; i < std::min(source.line_size(), source.text_size()); ++i) {
      const auto number = static_cast<int>(source.line(i));
      if (number <= 0 || source.text(i).size() > kLongestQuote) continue;
      sources.add_line(source.path(), source.digest(), number, source.text(i));
    }
    for (int i = 0; i < std::min(source.loop_first_line_size(),
                                 source.loop_last_line_size());
         ++i) {
      sources.add_loop(source.path(), source.digest(),
                       static_cast<int>(source.loop_first_line(i)),
                       static_cast<int>(source.loop_last_line(i)));
    }
  }
}

void add_jit_notice(Profile& profile) {
  for (FrameId id = 0; id < profile.stacks.frame_count(); ++id) {
    if (!profile.stacks.frame(id).jit) continue;
    profile.notices.push_back(
        {"CPython's JIT keeps no line numbers, so a function that it may have "
         "been running is marked [jit] and has no line",
         "for lines, run the job with PYTHON_JIT=0"});
    return;
  }
}

Profile complete(Profile profile, EventLoader events, const UsageLoader& usage,
                 std::span<const std::string> own) {
  // A cut may have taken a thread's record, and left its samples.
  const std::size_t nameless = profile.processes.size();
  for (Thread& thread : profile.threads) {
    if (thread.process != Producer::kNoProcess) continue;
    thread.process = nameless;
    profile.processes.resize(nameless + 1);
  }
  std::move(events).finish(profile);
  usage.finish(profile);
  profile.timeline.spans.resize(profile.threads.size());
  tie_kernels_to_collectives(profile);
  tie_samples_to_forward(profile);
  find_own_code(profile, own);
  find_user_phases(profile);
  add_jit_notice(profile);
  return profile;
}

}  // namespace

void ProfileLoader::add(const v1::Chunk& chunk) {
  Producer& producer =
      producers_.try_emplace(chunk.producer(), chunk, profile_).first->second;
  producer.add_tables(chunk, profile_);
  add_descriptions(chunk, producer, profile_);
  add_sources(chunk, producer, profile_.sources);
  samples_.add(chunk, producer, profile_);
  events_.add(chunk, producer, profile_);
  usage_.add(chunk, producer);
  add_recording(chunk, range_, producer, profile_);
}

void ProfileLoader::read(std::istream& input, const std::string& name) {
  capture::Reader reader(input, name);
  for (v1::Chunk chunk; reader.next(chunk);) add(chunk);
  for (const std::string& warning : reader.warnings()) {
    profile_.notices.push_back({warning});
  }
}

Profile ProfileLoader::current() const {
  return complete(profile_, events_, usage_, own_);
}

Profile ProfileLoader::finish() && {
  return complete(std::move(profile_), std::move(events_), usage_, own_);
}

Process to_process(const v1::Process& record) {
  return {
      .host = {},
      .pid = record.pid(),
      .namespace_pid = record.namespace_pid(),
      .parent_pid = record.parent_pid(),
      .uid = record.uid(),
      .command = {record.command().begin(), record.command().end()},
      .python_version = record.python_version(),
      .rank = record.has_rank() ? std::optional(record.rank()) : std::nullopt,
      .job = record.job(),
      .role = record.role(),
      .cuda = record.cuda(),
      .agent = record.agent(),
      .pytorch = record.pytorch(),
      .executable = record.executable(),
      .directory = record.directory(),
      .variables = {record.variables().begin(), record.variables().end()}};
}

}  // namespace gpuprof::profile
