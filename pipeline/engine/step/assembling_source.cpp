#include <deque>
#include <map>

#include "framewire/assembler.h"
#include "pipeline/base/core/mailbox.h"
#include "pipeline/engine/step/running.h"

namespace framewire {
namespace {

class AssemblingSource final : public FrameSource, Intake {
 public:
  AssemblingSource(std::string name, std::unique_ptr<Assembler> assembler, const StepContext& context)
      : name_(std::move(name)),
        context_(context),
        waker_(context.control.make_waker()),
        assembler_(std::move(assembler)) {}

  std::optional<StreamInfo> await_stream() override {
    std::optional<StreamInfo> stream = assembler_->await_stream(*this);
    if (!stream) return stream;
    next_id_ = stream->first_id;
    end_id_ = stream->expected_frames ? next_id_ + *stream->expected_frames : INT64_MAX;
    return stream;
  }

  void start(const Ring& ring, SourcePort& port) override {
    ring_ = &ring;
    port_ = &port;
    for (std::uint32_t slot = 0; slot < ring.slots(); ++slot) free_slots_.push_back(slot);
    thread_ = context_.pollers.start(name_, [this] { assemble(); });
  }

  void on_slot_free(std::uint32_t slot) override { freed_slots_.post(slot); }

  void finish() override {
    if (thread_.joinable()) thread_.join();
  }

  Ending ending() const override { return assembler_->saw_the_end() ? Ending::confirmed : Ending::unknown; }
  void describe(StepReport& report) const override { assembler_->describe(report); }

 private:
  /// A frame, or with a reason a gap, that came before its turn.
  struct Early {
    std::uint64_t count = 1;
    FrameStamp frame{};
    std::uint32_t slot = 0;
    std::string reason{};
  };

  void assemble() {
    spinner_ = Spinner(context_.pollers.busy_poll());
    guarded([this] { assembler_->run(*this); });
    while (!early_.empty()) guarded([this] { drop({next_id_, early_.begin()->first - next_id_}, kMissing); });
    port_->close();
  }

  void guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      Failure failure = Failure::from(error);
      if (!failure.message.starts_with(name_ + ": ")) failure.message.insert(0, name_ + ": ");
      context_.control.stop_with(std::move(failure));
    }
  }

  const Ring& ring() const override { return *ring_; }

  std::optional<std::uint32_t> take_slot() override {
    if (free_slots_.empty()) freed_slots_.drain([this](std::uint32_t slot) { free_slots_.push_back(slot); });
    if (free_slots_.empty()) return std::nullopt;
    const std::uint32_t slot = free_slots_.front();
    free_slots_.pop_front();
    return slot;
  }

  void give_back(std::uint32_t slot) override { free_slots_.push_back(slot); }

  std::uint64_t publish(const FrameStamp& frame, std::uint32_t slot) override {
    worked_ = true;
    if (frame.id < next_id_ || frame.id >= end_id_ || early_ids_.contains(frame.id)) {
      give_back(slot);
      return 0;
    }
    if (frame.id == next_id_) {
      port_->publish(frame, slot);
      ++next_id_;
    } else {
      early_ids_.insert({frame.id, 1});
      early_.emplace(frame.id, Early{1, frame, slot});
    }
    pass_on_early();
    return 1;
  }

  std::uint64_t drop(Range ids, const std::string& reason) override {
    worked_ = true;
    const std::uint64_t first = std::clamp(ids.first, next_id_, end_id_);
    const std::uint64_t end =
        std::clamp(ids.first + std::min(ids.count, UINT64_MAX - ids.first), first, end_id_);
    std::uint64_t counted = 0;
    for (const Range& gap : early_ids_.missing_from({first, end - first})) {
      early_ids_.insert(gap);
      early_.emplace(gap.first, Early{.count = gap.count, .reason = plain_reason(reason)});
      counted += gap.count;
    }
    pass_on_early();
    return counted;
  }

  void pass_on_early() {
    if (early_.empty()) return;
    while (!early_.empty() && early_.begin()->first == next_id_) {
      // Taken out first: if it is refused, it is missing.
      const Early next = std::move(early_.extract(early_.begin()).mapped());
      early_ids_.erase_below(next_id_ + next.count);
      next.reason.empty() ? port_->publish(next.frame, next.slot)
                          : port_->skip({next_id_, next.count}, next.reason);
      next_id_ += next.count;
    }
  }

  bool is_over() const override { return next_id_ == end_id_ || context_.control.stopping(); }

  void wait(Intake::TimePoint until, int descriptor) override {
    if (!spinner_.should_sleep(std::exchange(worked_, false))) return;
    SleepPlan plan;
    plan.no_later_than(until);
    if (descriptor >= 0) plan.watch(descriptor);
    waker_->sleep(std::move(plan));
  }

  void wake() override { waker_->wake(); }

  std::string name_;
  StepContext context_;
  std::shared_ptr<Waker> waker_;
  Mailbox<std::uint32_t> freed_slots_{*waker_};
  std::deque<std::uint32_t> free_slots_;
  const Ring* ring_ = nullptr;
  SourcePort* port_ = nullptr;
  Spinner spinner_{Duration::zero()};
  bool worked_ = false;
  std::uint64_t next_id_ = 0;
  std::uint64_t end_id_ = INT64_MAX;
  /// By first ID.
  std::map<std::uint64_t, Early> early_;
  RangeSet early_ids_;
  std::unique_ptr<Assembler> assembler_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Source> make_assembling_source(std::string name, std::unique_ptr<Assembler> assembler,
                                               const StepContext& context) {
  return make_source<AssemblingSource>(std::move(name), std::move(assembler), context);
}

}  // namespace framewire
