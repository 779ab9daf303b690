#include "daemon/store/rings/excerpt.h"

#include "lib/capture/format.h"
#include "lib/capture/samples.h"

namespace gpuprof::store {

using capture::keep_if;

void Excerpt::choose_processes(v1::Chunk& chunk) {
  // A reset describes again all that is alive, so the others can be forgotten.
  std::set<std::uint32_t> chosen_before;
  if (chunk.reset()) {
    chosen_before = std::exchange(processes_, {});
    threads_.clear();
    pids_.clear();
  }
  for (const v1::Process& process : chunk.processes()) {
    if (chosen_before.contains(process.id()) || choice_.is_wanted(process) ||
        (choice_.with_descendants && pids_.contains(process.parent_pid()))) {
      processes_.insert(process.id());
      pids_.insert(process.pid());
    }
  }
  for (const v1::Thread& thread : chunk.threads()) {
    if (processes_.contains(thread.process())) threads_.insert(thread.id());
  }
}

// Returns whether any are left.
bool Excerpt::keep_chosen_samples(v1::Chunk& chunk) const {
  const v1::Samples all = std::exchange(*chunk.mutable_samples(), {});
  capture::SampleWriter kept(*chunk.mutable_samples());
  capture::SampleReader changes(all);
  bool has_any = false;
  for (int tick = 0; tick < all.weight_ns_size(); ++tick) {
    for (; changes != capture::SampleReader::end() &&
           std::cmp_equal((*changes).tick, tick);
         ++changes) {
      const capture::Sample& sample = (*changes).sample;
      if (!threads_.contains(sample.thread)) continue;
      kept.add_change(sample);
      has_any = has_any || sample.activity != v1::ACTIVITY_GONE;
    }
    kept.add_tick(static_cast<Nanos>(all.weight_ns(tick)),
                  static_cast<Nanos>(all.unsampled_ns(tick)));
  }
  return has_any;
}

void Excerpt::keep_chosen_records(v1::Chunk& chunk) const {
  const auto is_of_chosen = [this](const auto& record) {
    return processes_.contains(record.process());
  };
  keep_if(*chunk.mutable_processes(), [this](const v1::Process& process) {
    return processes_.contains(process.id());
  });
  keep_if(*chunk.mutable_threads(), is_of_chosen);
  keep_if(*chunk.mutable_usage(), is_of_chosen);
  const auto is_wanted = [&](const auto& record) {
    return is_of_chosen(record) && choice_.window.holds(record.time_ns());
  };
  keep_if(*chunk.mutable_page_counts(), is_wanted);
  keep_if(*chunk.mutable_step_counts(), is_wanted);
  keep_if(*chunk.mutable_exits(), is_wanted);
  keep_if(*chunk.mutable_compile_states(), is_of_chosen);
  keep_if(*chunk.mutable_process_groups(), is_of_chosen);

  // The rest tells of the chunk's own time.
  const bool is_in_window =
      !chunk.samples().weight_ns().empty() || !chunk.exits().empty();
  const auto is_current = [&](const auto& record) {
    return is_in_window && is_of_chosen(record);
  };
  keep_if(*chunk.mutable_collective_histories(), is_current);
  // One that came before still holds, and explains an exit.
  keep_if(*chunk.mutable_crashes(), is_of_chosen);
  keep_if(*chunk.mutable_notices(), [&](const v1::Notice& notice) {
    return is_in_window && (notice.pid() == 0 || pids_.contains(notice.pid()));
  });
  for (v1::Notice& notice : *chunk.mutable_notices()) {
    notice.clear_target_failed();
  }
  if (!is_in_window) chunk.clear_wait_surveys();
  for (v1::WaitSurvey& survey : *chunk.mutable_wait_surveys()) {
    keep_if(*survey.mutable_processes(), [this](const auto& process) {
      return pids_.contains(process.pid());
    });
  }
  if (!choice_.with_source) chunk.clear_sources();
}

void Excerpt::write(v1::Chunk& chunk) {
  chunk.set_sequence(written_++);
  chunk.clear_end();
  if (chunk.reset() && choice_.clock_offset) {
    *chunk.mutable_info()->mutable_clock_offset() = *choice_.clock_offset;
  }
  output_(capture::encode_chunk(chunk));
  ending_.emplace().set_producer(chunk.producer());
  ending_->set_sequence(written_);
  ending_->set_begin_ns(chunk.end_ns());
  ending_->set_end_ns(chunk.end_ns());
  *ending_->mutable_clock() = chunk.clock();
  ending_->mutable_end()->set_reason(v1::End::WINDOW_OVER);
}

bool Excerpt::add(v1::Chunk chunk) {
  if (chunk.begin_ns() >= choice_.window.to) return false;
  choose_processes(chunk);
  const bool is_in_gap = choice_.gap.holds(chunk.begin_ns());
  capture::trim_to_window(
      chunk, is_in_gap ? capture::Window{chunk.begin_ns(), chunk.begin_ns()}
                       : choice_.window);
  const bool has_samples = keep_chosen_samples(chunk);
  keep_chosen_records(chunk);
  if (is_in_gap) chunk.clear_step_counts();
  // Otherwise the steps after the gap would seem to have taken all of it.
  for (v1::StepCount& count : *chunk.mutable_step_counts()) {
    if (choice_.gap.to > 0 && count.time_ns() > choice_.gap.to &&
        counting_anew_.insert(count.process()).second) {
      count.clear_steps();
    }
  }
  const bool has_exits = written_ > 0 && !chunk.exits().empty();
  if (chunk.reset()) held_.clear();
  held_.push_back(std::move(chunk));
  if (!has_samples && !has_exits) return true;

  // The capture begins with its first sample's chunk.
  if (written_ == 0) {
    const Nanos begin = held_.back().begin_ns();
    for (v1::Chunk& earlier : std::span(held_).first(held_.size() - 1)) {
      capture::trim_to_window(earlier, {begin, begin});
      earlier.clear_notices();
    }
  }
  for (v1::Chunk& one : held_) write(one);
  held_.clear();
  return true;
}

bool Excerpt::finish() {
  if (!ending_) return false;
  for (const v1::Alarm& alarm : choice_.alarms) {
    if (alarm.end_ns() >= choice_.window.from &&
        alarm.begin_ns() < choice_.window.to) {
      *ending_->add_alarms() = alarm;
    }
  }
  output_(capture::encode_chunk(*ending_));
  return true;
}

}  // namespace gpuprof::store
