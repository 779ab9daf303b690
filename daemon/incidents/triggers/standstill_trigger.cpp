#include "daemon/incidents/triggers/standstill_trigger.h"

#include <algorithm>
#include <utility>

namespace gpuprof::incidents {

bool StandstillTrigger::is_long() const {
  const auto earlier = longest_stays_.find(place_.stack);
  return until_ - since_ >= (earlier == longest_stays_.end()
                                 ? kShortestStall
                                 : 2 * earlier->second);
}

void StandstillTrigger::add(Nanos from, Nanos to, Place place, Alarms& alarms) {
  constexpr std::size_t kMaxPlaces = 256;
  if (since_ == 0 || place.stack != place_.stack) {
    const bool was_long = is_long();
    if (std::exchange(is_raised_, false) || (was_long && !place_.awaits_work)) {
      alarms.push_back(alarm_of(v1::Alarm::STALL, since_, until_, false));
    }
    if (longest_stays_.size() == kMaxPlaces) longest_stays_.clear();
    if (was_long) longest_stays_[place_.stack] = until_ - since_;
    place_ = place;
    since_ = from;
  }
  until_ = to;
}

void StandstillTrigger::check(Alarms& alarms) {
  is_raised_ = place_.may_be_hung && is_long();
  if (is_raised_) {
    alarms.push_back(alarm_of(v1::Alarm::STALL, since_, until_, true));
  }
}

}  // namespace gpuprof::incidents
