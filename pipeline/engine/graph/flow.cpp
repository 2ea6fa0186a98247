#include "pipeline/engine/graph/flow.h"

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/task_arena.h>

#include <deque>
#include <tuple>

namespace framewire {
namespace {

namespace flow = tbb::flow;
using Ticket = Flow::Ticket;
using SlotAndLane = std::tuple<std::uint32_t, std::uint32_t>;
using TwoTickets = std::tuple<Ticket, Ticket>;

static_assert(std::is_nothrow_default_constructible_v<SlotAndLane> &&
                  std::is_nothrow_default_constructible_v<TwoTickets>,
              "else oneTBB spawns tasks, which run last first");

// Nodes are lightweight and noexcept, so a frame runs from one to the next on the spot, and none overtakes
// it.
class TbbFlow final : public Flow {
 public:
  TbbFlow(const Plan& plan, Driver& driver)
      : admit_(graph_, flow::unlimited, [&driver](const SlotAndLane& admission) noexcept {
          return driver.admit(std::get<0>(admission), std::get<1>(admission));
        }) {
    flow::make_edge(arrivals_, flow::input_port<0>(admission_));
    flow::make_edge(free_lanes_, flow::input_port<1>(admission_));
    flow::make_edge(admission_, admit_);
    for (const Plan::Segment& segment : plan.segments) add_segment(plan, segment, driver);
    for (std::size_t tap = 0; tap < plan.taps.size(); ++tap) {
      flow::make_edge(all_of(plan.taps[tap].after),
                      add_step([&driver, tap](Ticket ticket) noexcept { driver.deliver(tap, ticket); }));
    }
    for (std::uint32_t lane = 0; lane < plan.lanes; ++lane) free_lanes_.try_put(lane);
  }

  ~TbbFlow() override { graph_.wait_for_all(); }

  void offer(std::uint32_t slot) override { arrivals_.try_put(slot); }
  // Its successor has no limit on concurrency, so it never rejects.
  void resume(std::size_t segment, Ticket ticket) override { segments_[segment].gateway().try_put(ticket); }
  void return_lane(std::uint32_t lane) override { free_lanes_.try_put(lane); }
  void pump() override { graph_.wait_for_all(); }

 private:
  using SegmentNode = flow::async_node<Ticket, Ticket, flow::queueing_lightweight>;
  using StepNode = flow::function_node<Ticket, Ticket, flow::lightweight>;

  template <class Body>
  StepNode& add_step(Body body) {
    return steps_.emplace_back(graph_, flow::unlimited, [body](Ticket ticket) noexcept {
      body(ticket);
      return ticket;
    });
  }

  void add_segment(const Plan& plan, const Plan::Segment& segment, Driver& driver) {
    const std::size_t index = segments_.size();
    auto& node = segments_.emplace_back(
        graph_, flow::unlimited, [&driver, index](Ticket ticket, SegmentNode::gateway_type& done) noexcept {
          if (driver.enter(index, ticket)) done.try_put(ticket);
        });
    flow::make_edge(all_of(segment.after), node);
    flow::sender<Ticket>* done = &flow::output_port<0>(node);
    if (plan.operations[segment.operations.front()].place == Plan::Operation::Place::workers) {
      auto& sequencer = sequencers_.emplace_back(graph_, [](const Ticket& ticket) { return ticket.number; });
      flow::make_edge(*std::exchange(done, &sequencer), sequencer);
    }
    exits_.push_back(&add_step([&driver, index](Ticket ticket) noexcept { driver.leave(index, ticket); }));
    flow::make_edge(*done, *exits_.back());
  }

  /// What gives each frame once all those segments have.
  flow::sender<Ticket>& all_of(std::span<const std::size_t> segments) {
    if (segments.empty()) return admit_;
    if (segments.size() == 1) return *exits_[segments.front()];
    auto& join = joins_.emplace_back(graph_);
    auto& joined = joined_.emplace_back(graph_, flow::unlimited,
                                        [](const TwoTickets& both) noexcept { return std::get<0>(both); });
    flow::make_edge(*exits_[segments.front()], flow::input_port<0>(join));
    flow::make_edge(all_of(segments.subspan(1)), flow::input_port<1>(join));
    flow::make_edge(join, joined);
    return joined;
  }

  flow::graph graph_;
  flow::queue_node<std::uint32_t> arrivals_{graph_};
  /// Tokens, since a limiter_node would lose those that return early.
  flow::queue_node<std::uint32_t> free_lanes_{graph_};
  flow::join_node<SlotAndLane, flow::reserving> admission_{graph_};
  flow::function_node<SlotAndLane, Ticket, flow::lightweight> admit_;
  std::deque<SegmentNode> segments_;
  std::deque<flow::sequencer_node<Ticket>> sequencers_;
  std::deque<StepNode> steps_;
  std::deque<flow::join_node<TwoTickets, flow::queueing>> joins_;
  std::deque<flow::function_node<TwoTickets, Ticket, flow::lightweight>> joined_;
  /// By segment.
  std::vector<StepNode*> exits_;
};

}  // namespace

void Flow::with_graph(const Plan& plan, Driver& driver, const std::function<void(Flow&)>& body) {
  tbb::task_arena arena(1, 1);
  arena.execute([&] {
    TbbFlow graph(plan, driver);
    body(graph);
  });
}

}  // namespace framewire
