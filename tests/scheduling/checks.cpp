#include <gtest/gtest.h>

#include "tests/scheduling/schedule.h"

namespace framewire::scheduling {

void Schedule::check(Reached& reached) {
  std::vector<KeyChanged> changes;
  for (Asked& asked : asked_) {
    try {
      changes.push_back({asked.change.step, asked.answer.get(), asked.change.key});
    } catch (const InputError& error) {
      EXPECT_STREQ(error.what(), "the stream has ended, so its keys were not changed");
    }
  }
  const auto expected = expected_of(graph_, published_, changes);
  for (std::size_t step = 1; step < graph_.steps.size(); ++step) {
    SCOPED_TRACE(name_of_step(step));
    check_step(step, expected[step], reached);
    if (graph_.steps[step].kind == StepSpec::Kind::sink) check_sink(step, expected[step]);
  }
  check_ledger();

  const auto joins = [](const auto& node) { return node.after.size() > 1; };
  reached.joins += std::ranges::count_if(pipeline_->plan.segments, joins) +
                   std::ranges::count_if(pipeline_->plan.taps, joins);
  reached.failures += control_.halted() ? 1 : 0;
  reached.stops += !control_.halted() && next_id_ < end_id_ ? 1 : 0;
  reached.drops += engine_->ledger().dropped_by_reason().count("too_slow");
  reached.key_changes += changes.size();
}

void Schedule::check_step(std::size_t step, const std::vector<Expected>& expected, Reached& reached) const {
  const StepSpec& spec = graph_.steps[step];
  reached.batches += witnesses_[step].batches.size();
  std::vector<Reading> wanted;
  wanted.reserve(expected.size());
  for (const Expected& one : expected) wanted.push_back(one.reading);
  std::vector<Reading> seen = witnesses_[step].readings;
  const bool is_ordered = spec.ordered || spec.gathers > 0 || spec.kind == StepSpec::Kind::sink ||
                          (!spec.reentrant && !(spec.on_gpu && graph_.has_gpu));
  if (!is_ordered && !std::ranges::is_sorted(seen)) {
    std::ranges::sort(seen);
    ++reached.overtakings;
  }
  if (!control_.halted()) {
    EXPECT_TRUE(seen == wanted) << "it has had other frames than it should: " << seen.size() << " of "
                                << wanted.size();
    reached.short_sums += spec.gathers > 0 && seen.size() % spec.gathers != 0 ? 1 : 0;
  } else if (is_ordered) {
    EXPECT_TRUE(std::ranges::mismatch(seen, wanted).in1 == seen.end())
        << "it has had a wrong frame, or a hole";
  } else {
    EXPECT_TRUE(std::ranges::includes(wanted, seen)) << "it has had a wrong frame";
  }
}

void Schedule::check_sink(std::size_t step, const std::vector<Expected>& expected) const {
  const Witness& sink = witnesses_[step];
  EXPECT_TRUE(sink.ended);
  EXPECT_TRUE(std::ranges::all_of(sink.held, &Witness::Held::decided));
  for (const Expected& one : expected) {
    for (const std::uint64_t id : one.members) {
      const auto told = told_.find(id);
      if (told == told_.end() || told->second.fate != Fate::completed) continue;
      EXPECT_TRUE(told->second.completed[step].contains(one.reading.id))
          << "frame " << id << " was called done before this sink had completed it";
    }
  }
  for (std::uint64_t id = first_id_; id < next_id_; ++id) {
    const std::size_t heard = sink.skipped.count(id) + sink.fates.count(id);
    EXPECT_TRUE(heard == 1 || (heard == 0 && control_.halted()))
        << "it heard of frame " << id << " " << heard << " times";
  }
}

void Schedule::check_ledger() const {
  const Ledger& ledger = engine_->ledger();
  const auto dropped_as = [&](const char* reason) {
    return ledger.dropped_by_reason().contains(reason) ? ledger.dropped_by_reason().at(reason) : 0;
  };
  const auto told_as = [&](Fate fate) {
    return static_cast<std::uint64_t>(
        std::ranges::count_if(told_, [&](const auto& one) { return one.second.fate == fate; }));
  };
  EXPECT_EQ(ledger.offered(), next_id_ - first_id_);
  EXPECT_EQ(ledger.in_flight(), 0U);
  EXPECT_EQ(ledger.completed(), told_as(Fate::completed));
  EXPECT_EQ(dropped_as("too_slow"), told_as(Fate::dropped));
  EXPECT_EQ(dropped_as(kMissing), ledger.offered() - published_.size());
  EXPECT_EQ(dropped_as(kStreamFailed), published_.size() - told_.size());
  if (control_.halted()) return;
  EXPECT_EQ(told_.size(), published_.size());
  std::size_t kept = 0;
  for (const Witness& witness : witnesses_) kept += witness.held.size();
  EXPECT_GE(free_slots_.size() + kept, graph_.slots);
  if (!may_drop_) {
    EXPECT_EQ(ledger.dropped(), 0U);
  }
}

}  // namespace framewire::scheduling
