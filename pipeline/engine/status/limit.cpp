#include "pipeline/engine/status/limit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "pipeline/base/core/parallel.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/status/report.h"

namespace framewire {
namespace {

/// A step that is busy for this share of the time has none to spare.
constexpr double kFullLoad = 0.8;
/// Where frames back up, this much makes a step the cause.
constexpr double kHeavyLoad = 0.4;
constexpr double kBackedUp = 0.5;
constexpr double kNoticeable = 0.05;
constexpr double kNoSlack = 0.9;

std::string as_percent(double share) { return fmt::format("{:.0f}%", 100 * std::min(share, 1.0)); }

class LimitFinder {
 public:
  LimitFinder(const Outline& outline, const StepPaces& paces, double shed_per_s)
      : outline_(outline), paces_(paces), shed_per_s_(shed_per_s) {}

  Limit find() const {
    const StepOutline& source = outline_.front();
    const bool ring_is_full = pace_of(source).credit_wait >= kBackedUp;
    const StepOutline* busiest = busiest_step(false);
    const StepOutline* link = busiest_step(true);
    const double step_load = busiest != nullptr ? load_of(*busiest) : 0;
    const double link_load = link != nullptr ? load_of(*link) : 0;
    if (step_load >= kFullLoad && (ring_is_full || step_load >= link_load)) return busy_limit(*busiest);
    // A link that works whenever it has a credit is held up by the ring.
    const double starved = pace_of(source).credit_wait;
    const bool lacks_credits =
        starved >= kNoticeable && link_load < kNoSlack && link_load + starved >= kNoSlack;
    if (link_load >= kFullLoad && !lacks_credits) return busy_limit(*link);
    for (const StepOutline& step : outline_) {
      if (const double wait = pace_of(step).credit_wait; step.role == Role::sink && wait >= kBackedUp)
        return {{step.name},
                Limit::Cause::receiver,
                fmt::format("frames wait for the receiver {} of the time", as_percent(wait))};
    }
    if (ring_is_full && step_load >= kHeavyLoad) return busy_limit(*busiest);
    if (ring_is_full || (lacks_credits && step_load < kHeavyLoad)) {
      return {{source.name},
              Limit::Cause::slots,
              fmt::format("its ring is full {} of the time, though no step is busy; try more 'slots'",
                          as_percent(pace_of(source).credit_wait))};
    }
    return idle_limit(std::max({step_load, link_load, 0.01}));
  }

 private:
  StepPace pace_of(const StepOutline& step) const {
    const auto found = paces_.find(step.name);
    return found == paces_.end() || step.skipped ? StepPace() : found->second;
  }

  double load_of(const StepOutline& step) const { return pace_of(step).load; }

  const StepOutline* busiest_step(bool of_links) const {
    const StepOutline* busiest = nullptr;
    for (const StepOutline& step : outline_) {
      if (pace_of(step).is_link == of_links && (busiest == nullptr || load_of(step) > load_of(*busiest)))
        busiest = &step;
    }
    return busiest;
  }

  Limit busy_limit(const StepOutline& busiest) const {
    const StepPace pace = pace_of(busiest);
    Limit limit{
        {},
        pace.is_link ? Limit::Cause::link : Limit::Cause::step,
        fmt::format("{}busy {} of the time", pace.is_link ? "its link is " : "", as_percent(pace.load))};
    for (const StepOutline& step : outline_) {
      if (&step == &busiest || (!step.group.empty() && step.group == busiest.group))
        limit.steps.push_back(step.name);
    }
    if (!busiest.group.empty()) limit.reason += busiest.on_gpu ? " on the GPU" : " on the CPU";
    if (busiest.with_copies) limit.reason += ", with the copies to and from it";
    if (busiest.role == Role::sink && pace.codec_load >= kNoSlack * pace.load) {
      limit.reason += ", decoding or compressing its frames";
    } else if (busiest.writers && pace.frames_per_s > 0) {
      advise_writers(busiest, limit);
    }
    return limit;
  }

  /// By what factor the stream would speed up if `recorder` took no time, and what would then set its pace.
  std::pair<double, std::string> headroom_beside(const StepOutline& recorder) const {
    const StepOutline& source = outline_.front();
    const double arriving = pace_of(source).frames_per_s;
    std::pair<double, std::string> least{HUGE_VAL, ""};
    const auto consider = [&](double factor, std::string what) {
      if (factor < least.first) least = {factor, std::move(what)};
    };
    if (source.rate) consider(*source.rate / arriving, "the 'rate' of " + source.name);
    if (shed_per_s_ > 0) consider(1 + shed_per_s_ / arriving, "the frames that are offered");
    consider(1 / pace_of(recorder).codec_load, "the codec");
    for (const StepOutline& step : outline_) {
      if (!step.writers && &step != &recorder) consider(1 / load_of(step), step.name);
    }
    return least;
  }

  void advise_writers(const StepOutline& recorder, Limit& limit) const {
    const Writers& now = recorder.writers.value();
    const auto [headroom, next_limit] = headroom_beside(recorder);
    const double needed = std::ceil(now.count * std::min(load_of(recorder), 1.0) * headroom / kFullLoad);
    const unsigned most = std::min(now.most, static_cast<unsigned>(usable_cores()));
    if (now.count >= most) {
      limit.reason += "; it has all the writers that this host can use, so try 'folders' on more disks";
      return;
    }
    limit.writers = static_cast<unsigned>(std::clamp<double>(needed, now.count + 1, most));
    limit.reason +=
        fmt::format("; 'writers: {}'{} would {}", *limit.writers, now.needs_hdf5 ? " in an .h5 file" : "",
                    needed > most ? "be the most that this host can use"
                                  : fmt::format("keep up with {}, if the disks can", next_limit));
  }

  /// Where no step is busy and nothing waits.
  Limit idle_limit(double highest_load) const {
    const StepOutline& source = outline_.front();
    const std::string slack =
        fmt::format("no step is busy more than {} of the time", as_percent(highest_load));
    if (shed_per_s_ > 0) {
      const auto link =
          std::ranges::find_if(outline_, [this](const auto& step) { return pace_of(step).is_link; });
      if (link != outline_.end()) {
        const char* window = link == outline_.begin() ? "" : "a larger 'window' or ";
        return {{link->name},
                Limit::Cause::slots,
                fmt::format("frames are shed, though {}; bursts may need {}more 'slots'", slack, window)};
      }
    }
    if (pace_of(source).frames_per_s == 0)
      return {{source.name}, Limit::Cause::source, "no frames are arriving"};
    return {{source.name},
            Limit::Cause::source,
            (pace_of(source).is_link ? "its sender sets the pace, and "
                                     : "it sets the pace, by its 'rate' or its 'slots', and ") +
                slack};
  }

  const Outline& outline_;
  const StepPaces& paces_;
  double shed_per_s_;
};

}  // namespace

std::string to_string(const Limit& limit) {
  return fmt::format("limited by {}: {}", join(limit.steps, "+"), limit.reason);
}

std::uint64_t frames_shed(const std::map<std::string, std::uint64_t>& dropped) {
  std::uint64_t shed = 0;
  for (const auto& [reason, frames] : dropped)
    shed += reason == kReceiverFull || reason == kNoFreeSlot ? frames : 0;
  return shed;
}

Limit find_limit(const Outline& outline, const StepPaces& paces, double shed_per_s) {
  return LimitFinder(outline, paces, shed_per_s).find();
}

std::optional<Limit> find_limit(const Outline& outline, const Report& report) {
  if (report.outcome.status == Status::failed || report.frames.processed() == 0 || report.active_s <= 0)
    return std::nullopt;
  StepPaces paces;
  for (const StepReport& step : report.steps) {
    paces[step.name] = {static_cast<double>(step.frames) / report.active_s, step.busy_s / report.active_s,
                        step.link ? step.link->credit_wait_s / report.active_s : 0, step.link.has_value()};
    paces[step.name].codec_load = step.codec_s / report.active_s;
  }
  return find_limit(outline, paces,
                    static_cast<double>(frames_shed(report.frames.dropped_by_reason())) / report.active_s);
}

}  // namespace framewire
