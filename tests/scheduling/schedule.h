#pragma once

#include "pipeline/engine/engine.h"
#include "tests/scheduling/machine.h"
#include "tests/scheduling/steps.h"

namespace framewire::scheduling {

/// How many schedules have had each of these.
struct Reached {
  std::uint64_t failures = 0;
  std::uint64_t stops = 0;
  std::uint64_t drops = 0;
  std::uint64_t short_sums = 0;
  std::uint64_t overtakings = 0;
  std::uint64_t joins = 0;
  std::uint64_t key_changes = 0;
  std::uint64_t batches = 0;
};

/// One stream through a random graph, in the real planner and engine. It is the source, and its seed decides
/// who does what next.
class Schedule final : FrameSource {
 public:
  explicit Schedule(unsigned seed);
  /// Adds a test failure for each rule that is broken.
  void run(Reached& reached);

 private:
  struct Asked {
    KeyChanged change;
    std::future<std::uint64_t> answer;
  };

  std::optional<StreamInfo> await_stream() override { return std::nullopt; }
  void start(const Ring& /*ring*/, SourcePort& /*port*/) override {}
  void on_slot_free(std::uint32_t slot) override;
  void on_frame_done(std::uint64_t id) override;
  void on_frame_dropped(std::uint64_t id, const std::string& reason) override;
  void finish() override {}
  void describe(StepReport& /*report*/) const override {}

  void drive(const std::function<bool()>& turn);
  std::vector<std::function<void()>> possible_moves();
  void feed();
  void serve_sink(std::size_t step);
  void interfere();

  // In checks.cpp.
  void check(Reached& reached);
  void check_step(std::size_t step, const std::vector<Expected>& expected, Reached& reached) const;
  void check_sink(std::size_t step, const std::vector<Expected>& expected) const;
  void check_ledger() const;

  Dice dice_;
  Graph graph_{dice_};
  std::vector<Witness> witnesses_{graph_.steps.size()};
  SimulatedSteps steps_{graph_, witnesses_};
  Machine machine_;
  RunControl control_;
  LiveKeys live_keys_;
  Pipeline* pipeline_ = nullptr;
  Engine* engine_ = nullptr;

  /// Each schedule has only some kinds of trouble, so that many come to a good end.
  bool may_fail_ = dice_.one_in(3);
  bool may_drop_ = dice_.one_in(3);
  bool may_stop_ = dice_.one_in(5);
  std::uint64_t first_id_ = dice_.below(3) * 1000;
  std::uint64_t next_id_ = first_id_;
  std::uint64_t end_id_ = first_id_ + dice_.below(30);
  bool closed_ = false;
  std::vector<std::uint32_t> free_slots_;
  std::vector<std::uint64_t> published_;
  std::vector<Asked> asked_;

  /// What the source was told of each frame, and by step the frames that sinks had completed by then.
  struct Told {
    Fate fate;
    std::vector<std::set<std::uint64_t>> completed{};
  };
  std::map<std::uint64_t, Told> told_;
};

}  // namespace framewire::scheduling
