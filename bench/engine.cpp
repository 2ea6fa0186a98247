// What the engine costs for each frame, apart from any work on it.
#include <benchmark/benchmark.h>

#include <deque>
#include <thread>

#include "config/loader/load_config.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/engine/graph/flow.h"
#include "pipeline/engine/run_stream.h"
#include "pipeline/transport/link/shm/shared_block.h"
#include "stages/builtin_steps.h"

namespace framewire {
namespace {

class IdleDriver final : public Flow::Driver {
 public:
  Flow::Ticket admit(std::uint32_t /*slot*/, std::uint32_t lane) noexcept override { return {lane}; }
  bool enter(std::size_t /*segment*/, Flow::Ticket /*ticket*/) noexcept override { return true; }
  void leave(std::size_t /*segment*/, Flow::Ticket /*ticket*/) noexcept override {}
  void deliver(std::size_t /*tap*/, Flow::Ticket ticket) noexcept override { delivered = ticket.lane; }

  std::uint32_t delivered = 0;
};

/// One frame at a time through the oneTBB graph, by the number of segments.
void graph_per_frame(benchmark::State& state) {
  IdleDriver driver;
  Plan plan{.lanes = 4, .operations = {{.place = Plan::Operation::Place::gpu}}, .taps = {{}}};
  for (std::size_t index = 0; std::cmp_less(index, state.range(0)); ++index)
    plan.segments.push_back({{0}, std::exchange(plan.taps.front().after, {index})});
  Flow::with_graph(plan, driver, [&](Flow& flow) {
    for ([[maybe_unused]] const auto iteration : state) {
      flow.offer(0);
      flow.pump();
      flow.return_lane(driver.delivered);
    }
  });
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(graph_per_frame)->Arg(0)->Arg(1)->Arg(4);

/// Source thread, mailbox, graph, ledger and back.
void engine_per_frame(benchmark::State& state) {
  constexpr std::int64_t kFrames = 200'000;
  const Registry registry = builtin_steps();
  const PipelineConfig config =
      parse_config("pipeline: [{type: generate, shape: [32], frames: " + std::to_string(kFrames) + "}]",
                   "bench.yaml", registry);
  while (state.KeepRunningBatch(kFrames)) {
    RunControl control;
    state.SetIterationTime(run_stream(config, control).active_s);
  }
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(engine_per_frame)->UseManualTime();

/// There and back between two threads, by how many microseconds they spin before sleeping.
void mailbox_round_trip(benchmark::State& state) {
  struct Side {
    Waker waker;
    Mailbox<int> mailbox{waker};
  };
  const auto await = [spin = std::chrono::microseconds(state.range(0))](Side& side) {
    int value = 0;
    for (Spinner spinner(spin); !side.mailbox.drain([&](int item) { value = item; });) {
      if (spinner.should_sleep(false)) side.waker.sleep();
    }
    return value;
  };
  Side near;
  Side far;
  const std::jthread echo([&] {
    while (await(far) != 0) near.mailbox.post(1);
  });
  for ([[maybe_unused]] const auto iteration : state) {
    far.mailbox.post(1);
    await(near);
  }
  far.mailbox.post(0);
}
BENCHMARK(mailbox_round_trip)->Arg(0)->Arg(100)->UseRealTime();

/// A frame's notice through the shared-memory pipe. Its floor is two copies of 64 bytes.
void shared_pipe_notice(benchmark::State& state) {
  const auto pipe = std::make_unique<SharedPipe>();
  FrameNotice notice;
  for ([[maybe_unused]] const auto iteration : state) {
    pipe->write(std::as_bytes(std::span(&notice, 1)));
    pipe->read(std::as_writable_bytes(std::span(&notice, 1)));
    benchmark::DoNotOptimize(notice);
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(sizeof notice));
}
BENCHMARK(shared_pipe_notice);

}  // namespace
}  // namespace framewire
