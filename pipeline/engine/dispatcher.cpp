#include "pipeline/engine/dispatcher.h"

#include <algorithm>

namespace framewire {

Dispatcher::Dispatcher(Assembly& assembly, Source& source, const StepContext& context,
                       const RunOptions& options)
    : assembly_(assembly),
      source_(source),
      context_(context),
      options_(options),
      waker_(context.control.make_waker()),
      events_(*waker_),
      segments_(assembly.segments.size()),
      arrivals_(assembly.plan.slots),
      jobs_(assembly.plan.lanes),
      tap_frames_(assembly.plan.taps.size()) {
  for (std::size_t index = 0; index < segments_.size(); ++index) {
    Segment& segment = assembly.segments[index];
    segments_[index].label = segment.label();
    if (segment.device().gpu() == nullptr) {
      segments_[index].cpu_stream = segment.device().make_stream();
    } else {
      segments_[index].launcher =
          make_gpu_launcher(assembly.plan.config->settings.dispatch,
                            {segment, assembly.plan.lanes, *waker_, context.pollers}, context.control);
    }
  }
}

void Dispatcher::run() {
  if (options_.duration) stop_at_ = Clock::now() + *options_.duration;
  Flow::with_graph(*this, segments_.size(), assembly_.plan.lanes, [this](Flow& flow) {
    Spinner spinner(context_.pollers.busy_poll());
    while (true) {
      const bool worked = turn(flow);
      if (sinks_ended_ && settled_ == arrived_) return;
      if (spinner.should_sleep(worked)) sleep();
    }
  });
}

void Dispatcher::stop_launchers() {
  for (SegmentState& segment : segments_) {
    if (segment.launcher) segment.launcher->describe(dispatch_);
    segment.launcher.reset();
  }
}

bool Dispatcher::turn(Flow& flow) {
  bool worked = events_.drain(
      [&](const auto& event) { std::visit([&](const auto& one) { handle(flow, one); }, event); });
  worked |= !settled_lanes_.empty();
  for (const std::uint32_t lane : settled_lanes_) flow.return_lane(lane);
  settled_lanes_.clear();
  if (worked) flow.pump();
  for (std::size_t segment = 0; segment < segments_.size(); ++segment) worked |= collect(flow, segment);

  if (source_closed_ && delivered_ == arrived_ && !std::exchange(sinks_ended_, true)) {
    for (const auto& sink : assembly_.sinks) sink->end();
  }
  if (stop_at_ != TimePoint::max() && Clock::now() >= stop_at_) {
    stop_at_ = TimePoint::max();
    context_.control.stop();
  }
  return worked;
}

void Dispatcher::sleep() {
  SleepPlan plan;
  plan.no_later_than(stop_at_);
  for (SegmentState& segment : segments_) {
    if (segment.launcher && !segment.failed) segment.launcher->plan_sleep(plan);
  }
  waker_->sleep(std::move(plan));
}

void Dispatcher::handle(Flow& flow, const Arrival& arrival) {
  if (arrived_++ == 0) first_arrival_ = last_end_ = arrival.time;
  ledger_.offer();
  arrivals_[arrival.slot] = arrival;
  flow.offer(arrival.slot);
}

void Dispatcher::handle(Flow& /*flow*/, const Skipped& skipped) {
  ledger_.offer(skipped.ids.count);
  ledger_.drop(skipped.reason, skipped.ids.count);
  for (const auto& sink : assembly_.sinks) sink->skip(skipped.ids, skipped.reason);
}

void Dispatcher::handle(Flow& /*flow*/, const Released& released) {
  Job& job = jobs_[released.lane];
  job.fate = std::max(job.fate, released.fate);
  if (released.fate == Fate::completed) ++tap_frames_[released.tap];
  if (assembly_.plan.taps[released.tap].value == 0 && --job.slot_readers_left == 0) free_slot(job);
  if (--job.taps_left == 0) settle(released.lane);
}

void Dispatcher::handle(Flow& /*flow*/, SourceClosed /*closed*/) { source_closed_ = true; }

void Dispatcher::admit(std::uint32_t slot, std::uint32_t lane) noexcept {
  jobs_[lane].arrival = arrivals_[slot];
  jobs_[lane].fate = context_.control.halted() ? Fate::failed : Fate::completed;
}

bool Dispatcher::launch(std::size_t segment, std::uint32_t lane) noexcept {
  Job& job = jobs_[lane];
  SegmentState& state = segments_[segment];
  if (state.failed) job.fate = Fate::failed;
  if (job.fate == Fate::failed) return true;
  const Descriptor frame{{job.arrival.slot, lane}, job.arrival.frame.id};
  try {
    if (!state.launcher) {
      assembly_.segments[segment].enqueue(*state.cpu_stream, frame);
      ++state.frames;
      return true;
    }
    job.trace = TraceRange(state.label, frame.id);
    state.launcher->launch(frame);
    state.running_lanes.push_back(lane);
    state.busy.begin();
    return false;
  } catch (const std::exception& error) {
    fail_segment(segment, error);
    job.fate = Fate::failed;
    return true;
  }
}

bool Dispatcher::collect(Flow& flow, std::size_t segment) {
  SegmentState& state = segments_[segment];
  if (!state.launcher) return false;
  std::size_t done = 0;
  try {
    if (!state.failed) done = state.launcher->poll();
  } catch (const std::exception& error) {
    fail_segment(segment, error);
  }
  state.frames += done;
  if (state.failed) done = state.running_lanes.size();
  for (std::size_t i = 0; i < done; ++i) {
    const std::uint32_t lane = state.running_lanes.front();
    state.running_lanes.pop_front();
    state.busy.end();
    jobs_[lane].trace = {};
    if (state.failed) jobs_[lane].fate = Fate::failed;
    flow.resume(segment, lane);
  }
  return done > 0;
}

void Dispatcher::fail_segment(std::size_t segment, const std::exception& error) {
  segments_[segment].failed = true;
  context_.control.halt_with({segments_[segment].label + ": " + error.what()});
}

void Dispatcher::deliver(std::uint32_t lane) noexcept {
  ++delivered_;
  Job& job = jobs_[lane];
  const auto& taps = assembly_.plan.taps;
  job.taps_left = job.fate == Fate::failed ? 0 : taps.size();
  job.slot_readers_left = 0;
  for (std::uint32_t tap = 0; tap < job.taps_left; ++tap) {
    const bool reads_slot = taps[tap].value == 0;
    const std::uint32_t slot = reads_slot ? job.arrival.slot : lane;
    job.slot_readers_left += reads_slot ? 1 : 0;
    assembly_.sinks[tap]->take(
        {job.arrival.frame, assembly_.rings[taps[tap].value].slot(slot), slot, {this, lane, tap}});
  }
  if (job.slot_readers_left == 0) free_slot(job);
  if (job.taps_left == 0) settle(lane);
}

void Dispatcher::free_slot(const Job& job) {
  // After a halt a peer or the GPU may still be reading it.
  if (!context_.control.halted()) source_.on_slot_free(job.arrival.slot);
}

void Dispatcher::settle(std::uint32_t lane) {
  const Job& job = jobs_[lane];
  ++settled_;
  settled_lanes_.push_back(lane);
  if (job.fate == Fate::failed) ledger_.drop("stream_failed");
  if (job.fate != Fate::completed) return;
  last_end_ = Clock::now();
  ledger_.complete();
  latency_.add(last_end_ - job.arrival.time);
  source_.on_frame_done(job.arrival.frame.id);
  if (options_.on_frame_done)
    options_.on_frame_done({job.arrival.frame, {job.arrival.slot, lane}, job.arrival.time, last_end_});
}

void Dispatcher::describe(Report& report) const {
  report.frames = ledger_;
  report.active_s = to_seconds(last_end_ - first_arrival_);
  report.latency = {latency_.percentile_us(0.5), latency_.percentile_us(0.99), latency_.max_us()};
  report.dispatch = dispatch_;
  report.steps.front().frames = arrived_;
  for (std::size_t index = 0; index < segments_.size(); ++index) {
    const SegmentState& state = segments_[index];
    for (const Segment::Stage& stage : assembly_.segments[index].stages()) {
      for (const std::size_t step : stage.operation->steps) {
        report.steps[step].frames = state.frames;
        report.steps[step].busy_s = state.cpu_stream ? to_seconds(stage.busy) : state.busy.seconds();
      }
    }
  }
  for (std::size_t tap = 0; tap < tap_frames_.size(); ++tap) {
    report.steps[assembly_.plan.taps[tap].step].frames = tap_frames_[tap];
  }
}

}  // namespace framewire
