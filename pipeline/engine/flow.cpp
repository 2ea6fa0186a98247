#include "pipeline/engine/flow.h"

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/task_arena.h>

#include <deque>

namespace framewire {
namespace {

namespace flow = tbb::flow;
using Slot = std::uint32_t;
using Lane = std::uint32_t;
using SlotAndLane = std::tuple<Slot, Lane>;
static_assert(std::is_nothrow_default_constructible_v<SlotAndLane>,
              "else oneTBB spawns tasks, which run last first");

// Nodes are lightweight and noexcept, so a frame runs from one to the next on the spot, in admission order.
class TbbFlow final : public Flow {
 public:
  TbbFlow(Driver& driver, std::size_t segments, std::uint32_t lanes)
      : admit_(graph_, flow::unlimited,
               [&driver](const SlotAndLane& admission) noexcept {
                 driver.admit(std::get<0>(admission), std::get<1>(admission));
                 return std::get<1>(admission);
               }),
        deliver_(graph_, flow::unlimited, [&driver](Lane lane) noexcept {
          driver.deliver(lane);
          return flow::continue_msg();
        }) {
    flow::make_edge(arrivals_, flow::input_port<0>(join_));
    flow::make_edge(free_lanes_, flow::input_port<1>(join_));
    flow::make_edge(join_, admit_);
    flow::sender<Lane>* last = &admit_;
    for (std::size_t index = 0; index < segments; ++index) {
      auto& node = segments_.emplace_back(
          graph_, flow::unlimited, [&driver, index](Lane lane, SegmentNode::gateway_type& done) noexcept {
            if (driver.launch(index, lane)) done.try_put(lane);
          });
      flow::make_edge(*last, node);
      last = &flow::output_port<0>(node);
    }
    flow::make_edge(*last, deliver_);
    for (Lane lane = 0; lane < lanes; ++lane) free_lanes_.try_put(lane);
  }

  ~TbbFlow() override { graph_.wait_for_all(); }

  void offer(Slot slot) override { arrivals_.try_put(slot); }
  // Its successor has no limit on concurrency, so it never rejects.
  void resume(std::size_t segment, Lane lane) override { segments_[segment].gateway().try_put(lane); }
  void return_lane(Lane lane) override { free_lanes_.try_put(lane); }
  void pump() override { graph_.wait_for_all(); }

 private:
  using SegmentNode = flow::async_node<Lane, Lane, flow::queueing_lightweight>;

  flow::graph graph_;
  flow::queue_node<Slot> arrivals_{graph_};
  /// The credits: a frame goes no further without one.
  flow::queue_node<Lane> free_lanes_{graph_};
  flow::join_node<SlotAndLane, flow::reserving> join_{graph_};
  flow::function_node<SlotAndLane, Lane, flow::lightweight> admit_;
  std::deque<SegmentNode> segments_;
  flow::function_node<Lane, flow::continue_msg, flow::lightweight> deliver_;
};

}  // namespace

void Flow::with_graph(Driver& driver, std::size_t segments, std::uint32_t lanes,
                      const std::function<void(Flow&)>& body) {
  tbb::task_arena arena(1, 1);
  arena.execute([&] {
    TbbFlow graph(driver, segments, lanes);
    body(graph);
  });
}

}  // namespace framewire
