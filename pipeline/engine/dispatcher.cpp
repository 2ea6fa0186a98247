#include "pipeline/engine/dispatcher.h"

#include <algorithm>

namespace framewire {

Dispatcher::Dispatcher(Assembly& assembly, Source& source, const StepContext& context,
                       const RunOptions& options, const Process& process)
    : assembly_(assembly),
      source_(source),
      context_(context),
      options_(options),
      waker_(context.control.make_waker()),
      events_(*waker_),
      segments_(assembly.segments.size()),
      arrivals_(assembly.plan.slots),
      jobs_(assembly.plan.lanes),
      gates_(assembly, [this](const Arrival& arrival, const Verdict& verdict) { book(arrival, verdict); }),
      tap_frames_(assembly.plan.taps.size()),
      board_(process.board()) {
  if (PreviewDesk* desk = process.previews()) {
    previewer_ = std::make_unique<Previewer>(*desk, assembly, context.device,
                                             [this] { events_.post(LoanReturned{}); });
  }
  const auto on_gpu = [](const Segment& segment) { return segment.device().gpu() != nullptr; };
  const bool shares_gpu = std::ranges::count_if(assembly.segments, on_gpu) > 1;
  for (std::size_t index = 0; index < segments_.size(); ++index) {
    Segment& segment = assembly.segments[index];
    segments_[index].label = segment.label();
    if (!on_gpu(segment)) {
      segments_[index].cpu_stream = segment.device().make_stream();
    } else {
      segments_[index].launcher = make_gpu_launcher(
          assembly.plan.config->settings.dispatch,
          {segment, assembly.plan.lanes, *waker_, context.pollers, shares_gpu}, context.control);
    }
  }
}

void Dispatcher::run(const StreamInfo& stream) {
  has_known_length_ = stream.expected_frames.has_value();
  if (options_.duration) stop_at_ = Clock::now() + *options_.duration;
  Flow::with_graph(*this, segments_.size(), assembly_.plan.lanes, [this](Flow& flow) {
    Spinner spinner(context_.pollers.busy_poll());
    while (true) {
      const bool worked = turn(flow);
      has_news_ |= worked;
      if (sinks_ended_ && settled_ == offered_ && !loan_) return post_progress();
      if (board_ != nullptr && Clock::now() >= last_post_ + kStatusInterval) post_progress();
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
  slots_at_turn_ = arrived_ - slots_freed_;
  worked |= !freed_lanes_.empty();
  for (const std::uint32_t lane : freed_lanes_) flow.return_lane(lane);
  freed_lanes_.clear();
  if (worked) flow.pump();
  for (std::size_t segment = 0; segment < segments_.size(); ++segment) worked |= collect(flow, segment);

  if (source_closed_ && delivered_ == offered_ && !sinks_ended_) worked |= wind_down(flow);
  if (stop_at_ != TimePoint::max() && Clock::now() >= stop_at_) {
    stop_at_ = TimePoint::max();
    has_known_length_ ? context_.control.interrupt() : context_.control.stop();
  }
  return worked;
}

bool Dispatcher::wind_down(Flow& flow) {
  if (gates_.unflushed()) {
    ++offered_;
    flow.offer(FramePlace::kSkip);
    flow.pump();
    return true;
  }
  if (gates_.has_untold() && !assembly_.sinks_hold_frames) return false;
  gates_.tell_all();
  for (const auto& sink : assembly_.sinks) sink->end();
  sinks_ended_ = true;
  return true;
}

std::vector<StepWork> Dispatcher::work_of_steps() const {
  std::vector<StepWork> work(assembly_.plan.steps.size());
  work.front().frames = arrived_;
  for (std::size_t index = 0; index < segments_.size(); ++index) {
    const SegmentState& state = segments_[index];
    for (const Segment::Stage& stage : assembly_.segments[index].stages()) {
      for (const std::size_t step : stage.operation->steps)
        work[step] = {state.frames, state.cpu_stream ? to_seconds(stage.busy) : state.busy.seconds()};
    }
  }
  for (std::size_t tap = 0; tap < assembly_.sinks.size(); ++tap) {
    work[assembly_.plan.taps[tap].step].frames =
        std::min(tap_frames_[tap], assembly_.sinks[tap]->disabled_after().value_or(UINT64_MAX));
  }
  return work;
}

void Dispatcher::post_progress() {
  if (board_ == nullptr) return;
  const Plan& plan = assembly_.plan;
  std::vector<StepWork> work = work_of_steps();
  work.front().busy_s = source_.busy_seconds();
  for (std::size_t tap = 0; tap < plan.taps.size(); ++tap) {
    double& busy_s = work[plan.taps[tap].step].busy_s;
    busy_s = std::max(busy_s, assembly_.sinks[tap]->busy_seconds());
  }
  const std::uint64_t slots_in_use = std::max(slots_at_turn_, arrived_ - slots_freed_);
  Progress progress{ledger_, plan.slots, static_cast<std::uint32_t>(slots_in_use), latency_buckets_,
                    stop_at_};
  for (std::size_t step = 0; step < work.size(); ++step)
    progress.steps[plan.config->steps[step].name] = work[step];
  for (std::size_t tap = 0; tap < plan.taps.size(); ++tap) {
    const std::string& name = plan.config->steps[plan.taps[tap].step].name;
    progress.outputs[name] = assembly_.sinks[tap]->outputs();
    progress.steps[name].disabled = assembly_.sinks[tap]->disabled_after().has_value();
  }
  board_->post(std::move(progress), std::exchange(worst_latency_, {}), context_.control.fallbacks());
  last_post_ = Clock::now();
  has_news_ = slots_in_use != arrived_ - slots_freed_;
}

void Dispatcher::sleep() {
  SleepPlan plan;
  if (board_ != nullptr)
    plan.no_later_than(last_post_ + (has_news_ ? kStatusInterval : std::chrono::seconds(1)));
  plan.no_later_than(stop_at_);
  for (SegmentState& segment : segments_) {
    if (segment.launcher && !segment.failed) segment.launcher->plan_sleep(plan);
  }
  waker_->sleep(std::move(plan));
}

void Dispatcher::handle(Flow& flow, const Arrival& arrival) {
  if (arrived_++ == 0) first_arrival_ = last_end_ = arrival.time;
  ++offered_;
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
  if (released.part != FrameRef::Part::account) {
    if (assembly_.plan.taps[released.tap].value == 0 && --job.slot_readers_left == 0) free_slot(job);
    --job.lane_holders_left;
  }
  if (released.part != FrameRef::Part::memory) {
    job.verdict.merge(released.verdict);
    gates_.on_release(released.lane, released.tap, released.verdict);
    if (released.verdict.fate == Fate::completed) ++tap_frames_[released.tap];
    if (--job.taps_left == 0) settle(released.lane, true);
  }
  if (job.taps_left == 0 && job.lane_holders_left == 0) freed_lanes_.push_back(released.lane);
}

void Dispatcher::handle(Flow& /*flow*/, const std::unique_ptr<Earlier>& earlier) {
  ledger_.take_over(earlier->tally);
  for (const auto& sink : assembly_.sinks) sink->take_over(*earlier);
}

void Dispatcher::handle(Flow& /*flow*/, SourceClosed /*closed*/) { source_closed_ = true; }

void Dispatcher::handle(Flow& /*flow*/, LoanReturned /*returned*/) {
  const Loan loan = std::exchange(loan_, std::nullopt).value();
  Job& job = jobs_[loan.lane];
  if (loan.reads_slot && --job.slot_readers_left == 0) free_slot(job);
  if (--job.lane_holders_left == 0 && job.taps_left == 0) freed_lanes_.push_back(loan.lane);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a flush is offered only while some gate is unflushed.
void Dispatcher::admit(std::uint32_t slot, std::uint32_t lane) noexcept {
  Job& job = jobs_[lane];
  job.verdict.fate = context_.control.halted() ? Fate::failed : Fate::completed;
  job.arrival = slot == FramePlace::kSkip ? Arrival{{}, slot, {}} : arrivals_[slot];
  job.is_flush() ? gates_.admit_flush(lane) : gates_.admit(lane, job.arrival);
}

bool Dispatcher::launch(std::size_t segment, std::uint32_t lane) noexcept {
  Job& job = jobs_[lane];
  SegmentState& state = segments_[segment];
  if (state.failed) job.verdict.fate = Fate::failed;
  if (job.failed()) return true;
  const Plan::Operation& operation = assembly_.segments[segment].last_operation();
  if (!gates_.runs(lane, operation)) {
    if (!state.queue.empty()) state.queue.push_back({lane, false});
    return state.queue.empty();
  }
  // Only the gate that is flushed goes without input. The steps after it read the lane, and no slot.
  const bool takes_flushed_sum = job.is_flush() && !gates_.is_flushing(lane, operation);
  const Descriptor frame{{takes_flushed_sum ? 0 : job.arrival.slot, lane},
                         job.arrival.frame.id,
                         job.arrival.frame.missing_bands,
                         gates_.fullness(lane, operation.behind)};
  try {
    if (!state.launcher) {
      assembly_.segments[segment].enqueue(*state.cpu_stream, frame);
      on_segment_done(segment, lane);
      return true;
    }
    job.trace = TraceRange(state.label, frame.id);
    state.launcher->launch(frame);
    state.queue.push_back({lane, true});
    state.busy.begin();
    return false;
  } catch (const std::exception& error) {
    fail_segment(segment, error);
    job.verdict.fate = Fate::failed;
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
  if (state.failed) done = state.queue.size();
  const bool any = done > 0;
  while (!state.queue.empty() && (done > 0 || !state.queue.front().launched)) {
    const auto [lane, launched] = state.queue.front();
    state.queue.pop_front();
    if (state.failed) jobs_[lane].verdict.fate = Fate::failed;
    if (launched) {
      --done;
      state.busy.end();
      jobs_[lane].trace = {};
      if (!state.failed) on_segment_done(segment, lane);
    }
    flow.resume(segment, lane);
  }
  return any;
}

void Dispatcher::on_segment_done(std::size_t segment, std::uint32_t lane) {
  const Plan::Operation& last = assembly_.segments[segment].last_operation();
  if (last.gate) gates_.decide(lane, *last.gate);
  if (!gates_.is_flushing(lane, last)) ++segments_[segment].frames;
}

void Dispatcher::fail_segment(std::size_t segment, const std::exception& error) {
  segments_[segment].failed = true;
  context_.control.halt_with({segments_[segment].label + ": " + error.what()});
}

void Dispatcher::deliver(std::uint32_t lane) noexcept {
  ++delivered_;
  Job& job = jobs_[lane];
  const auto& taps = assembly_.plan.taps;
  job.taps_left = job.slot_readers_left = 0;
  if (!job.failed()) gates_.on_delivery(lane);
  for (std::uint32_t tap = 0; tap < taps.size() && !job.failed(); ++tap) {
    if (!gates_.reaches(lane, tap)) continue;
    const bool reads_slot = taps[tap].value == 0;
    const std::uint32_t slot = reads_slot ? job.arrival.slot : lane;
    ++job.taps_left;
    job.slot_readers_left += reads_slot ? 1 : 0;
    assembly_.sinks[tap]->take(
        {gates_.stamp_at(lane, tap), assembly_.rings[taps[tap].value].slot(slot), slot, {this, lane, tap}});
  }
  job.lane_holders_left = job.taps_left;
  if (previewer_ && !loan_ && !job.failed() && previewer_->wants_frame()) lend_to_previewer(lane);
  if (job.slot_readers_left == 0 && !job.is_flush()) free_slot(job);
  if (job.taps_left > 0) return;
  settle(lane, false);
  if (job.lane_holders_left == 0) freed_lanes_.push_back(lane);
}

void Dispatcher::lend_to_previewer(std::uint32_t lane) {
  Job& job = jobs_[lane];
  const auto value = previewer_->borrow(job.arrival.frame, {job.arrival.slot, lane},
                                        [&](std::size_t step) { return gates_.has_output_of(lane, step); });
  if (!value) return;
  loan_ = {lane, *value == 0};
  ++job.lane_holders_left;
  job.slot_readers_left += *value == 0 ? 1 : 0;
}

void Dispatcher::free_slot(const Job& job) {
  ++slots_freed_;
  // After a halt a peer or the GPU may still be reading it.
  if (!context_.control.halted()) source_.on_slot_free(job.arrival.slot);
}

void Dispatcher::settle(std::uint32_t lane, bool reached_taps) {
  ++settled_;
  settling_lane_ = lane;
  gates_.settle(lane, jobs_[lane].verdict, reached_taps);
}

void Dispatcher::book(const Arrival& arrival, const Verdict& verdict) {
  if (verdict.fate == Fate::failed) ledger_.drop(kStreamFailed);
  if (verdict.fate > Fate::dropped && context_.control.outcome().status != Status::failed)
    context_.control.halt_with(
        {"a step gave up frame " + std::to_string(arrival.frame.id) + " without a reason"});
  if (verdict.fate == Fate::dropped) {
    ledger_.drop(verdict.drop_reason);
    source_.on_frame_dropped(arrival.frame.id, verdict.drop_reason);
  }
  if (verdict.fate != Fate::completed) return;
  last_end_ = Clock::now();
  ledger_.complete();
  latency_.add(last_end_ - arrival.time);
  if (board_ != nullptr) {
    latency_buckets_.add(last_end_ - arrival.time);
    worst_latency_ = std::max(worst_latency_, last_end_ - arrival.time);
  }
  source_.on_frame_done(arrival.frame.id);
  if (options_.on_frame_done)
    options_.on_frame_done({arrival.frame, {arrival.slot, settling_lane_}, arrival.time, last_end_});
}

void Dispatcher::describe(Report& report) const {
  report.frames = ledger_;
  report.active_s = to_seconds(last_end_ - first_arrival_);
  report.latency = {latency_.percentile_us(0.5), latency_.percentile_us(0.99), latency_.max_us()};
  report.dispatch = dispatch_;
  const std::vector<StepWork> work = work_of_steps();
  for (std::size_t step = 0; step < work.size(); ++step) {
    report.steps[step].frames = work[step].frames;
    report.steps[step].busy_s = work[step].busy_s;
  }
}

}  // namespace framewire
