#include "tests/scheduling/schedule.h"

#include <gtest/gtest.h>

#include "pipeline/engine/plan/planner.h"

namespace framewire::scheduling {

Schedule::Schedule(unsigned seed) : dice_(seed) {
  for (std::uint32_t slot = 0; slot < graph_.slots; ++slot) free_slots_.push_back(slot);
  if (may_fail_ && dice_.one_in(2))
    witnesses_[dice_.below(witnesses_.size())].fails_from = first_id_ + dice_.below(20);
}

void Schedule::run(Reached& reached) {
  const StreamInfo stream{.format = one_number, .first_id = first_id_, .fields = {source_field}};
  Pipeline pipeline(make_plan(steps_.config, {stream.format, {}, stream.fields}, graph_.has_gpu), machine_);
  Pollers pollers({}, Duration::zero());
  Process process;
  const StepContext context{machine_, control_, pollers, process.scope(), graph_.lanes};
  const RunOptions options{.live_keys = &live_keys_, .workers = machine_.workers()};
  Engine engine(pipeline, *this, stream, context, options, process);
  pipeline_ = &pipeline;
  engine_ = &engine;
  ASSERT_TRUE(pipeline.open_sinks(stream, context));
  engine.run_by_turns([this](const std::function<bool()>& turn) {
    drive(turn);
    // So that the slots which sinks have just let go are counted.
    turn();
  });
  live_keys_.close();
  if (engine.is_finished()) check(reached);
  for (Witness& witness : witnesses_) witness.held.clear();
  pipeline_ = nullptr;
  engine_ = nullptr;
}

void Schedule::drive(const std::function<bool()>& turn) {
  // Some schedules have a quick engine, and some a slow one.
  const std::size_t engine_share = 2 + dice_.below(8);
  // It sleeps when a turn has moved nothing, and only another's move wakes it.
  bool awake = true;
  for (int moves = 0; !engine_->is_finished(); ++moves) {
    const std::vector<std::function<void()>> possible = possible_moves();
    ASSERT_TRUE(awake || !possible.empty()) << "nothing can move, and the stream has not ended";
    ASSERT_LT(moves, 100'000) << "the stream does not end";
    if (awake && (possible.empty() || dice_.one_in(engine_share))) {
      awake = turn();
      continue;
    }
    // The first of them are quicker than the last, by a long way in some schedules.
    const std::size_t among = engine_share % 2 == 0 ? possible.size() : 1 + dice_.below(possible.size());
    dice_.one_in(60) ? interfere() : possible[dice_.below(among)]();
    awake = true;
  }
}

std::vector<std::function<void()>> Schedule::possible_moves() {
  std::vector<std::function<void()>> moves;
  if (!closed_ && (!free_slots_.empty() || next_id_ == end_id_ || control_.stopping()))
    moves.emplace_back([this] { feed(); });
  for (const std::shared_ptr<Queue>& queue : machine_.busy_queues()) {
    moves.emplace_back([queue] {
      queue->front()();
      queue->pop_front();
    });
  }
  for (std::size_t step = 0; step < witnesses_.size(); ++step) {
    const Witness& sink = witnesses_[step];
    const bool keeps_one = graph_.steps[step].holds && sink.held.size() == 1;
    if (!sink.held.empty() && (!keeps_one || (sink.ended && !sink.held.front().decided)))
      moves.emplace_back([this, step] { serve_sink(step); });
  }
  if (first_id_ == 0) std::ranges::reverse(moves);
  return moves;
}

void Schedule::feed() {
  if (next_id_ == end_id_ || control_.stopping()) {
    closed_ = true;
    engine_->close();
  } else if (may_drop_ && dice_.one_in(8)) {
    engine_->skip({next_id_++, 1}, kMissing);
  } else {
    std::swap(free_slots_[dice_.below(free_slots_.size())], free_slots_.back());
    const std::uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    *reinterpret_cast<std::uint64_t*>(pipeline_->rings.front().slot(slot)) = pixel_of(next_id_);
    engine_->publish({next_id_, 0, {field_of(next_id_)}}, slot);
    published_.push_back(next_id_++);
  }
}

void Schedule::serve_sink(std::size_t step) {
  Witness& sink = witnesses_[step];
  const auto held = sink.held.begin() + static_cast<std::ptrdiff_t>(dice_.below(sink.held.size()));
  const std::uint64_t id = held->frame.stamp().id;
  EXPECT_EQ(*reinterpret_cast<const std::uint64_t*>(held->frame.data()), held->value)
      << "a buffer was reused while a sink had it";
  Fate fate = may_drop_ && dice_.one_in(8) ? Fate::dropped : Fate::completed;
  if (!held->decided && id >= sink.fails_from.value_or(UINT64_MAX)) {
    control_.halt_with({"it broke"});
    fate = Fate::failed;
  }
  if (!held->decided) sink.fates[id] = fate;
  if (!std::exchange(held->decided, true) && dice_.one_in(3)) return held->frame.decide(fate, "too_slow");
  held->frame.settle(fate, "too_slow");
  sink.held.erase(held);
}

void Schedule::interfere() {
  if (may_stop_ && dice_.one_in(2)) control_.stop();
  if (may_fail_ && dice_.one_in(8)) control_.halt_with({"a link broke"});
  if (may_fail_ && dice_.one_in(8)) machine_.break_gpu();
  const std::size_t step = dice_.below(graph_.steps.size());
  const StepSpec::Kind kind = graph_.steps[step].kind;
  // A stream's short last sum is made late, under an earlier ID.
  if (kind == StepSpec::Kind::source || kind == StepSpec::Kind::sink || graph_.is_behind_a_sum(step)) return;
  const std::uint64_t key = dice_.below(1000);
  const std::string text = std::to_string(key);
  asked_.push_back(
      {{step, 0, key}, live_keys_.change({{name_of_step(step), "key", Node::scalar(text), text}})});
}

void Schedule::on_slot_free(std::uint32_t slot) {
  EXPECT_EQ(std::ranges::count(free_slots_, slot), 0) << "a slot came back twice";
  *reinterpret_cast<std::uint64_t*>(pipeline_->rings.front().slot(slot)) = 0;
  free_slots_.push_back(slot);
}

void Schedule::on_frame_done(std::uint64_t id) {
  Told told{Fate::completed};
  for (const Witness& witness : witnesses_) {
    std::set<std::uint64_t>& completed = told.completed.emplace_back();
    for (const auto& [one, fate] : witness.fates) {
      if (one >= id && fate == Fate::completed) completed.insert(one);
    }
  }
  EXPECT_TRUE(told_.emplace(id, std::move(told)).second) << "frame " << id << " was settled twice";
}

void Schedule::on_frame_dropped(std::uint64_t id, const std::string& reason) {
  EXPECT_EQ(reason, "too_slow");
  EXPECT_TRUE(told_.emplace(id, Told{Fate::dropped}).second) << "frame " << id << " was settled twice";
}

}  // namespace framewire::scheduling
