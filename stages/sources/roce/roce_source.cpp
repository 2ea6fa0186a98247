#include "stages/sources/roce/roce_source.h"

#include <fmt/core.h>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/process_scope.h"
#include "pipeline/base/core/random.h"
#include "pipeline/base/core/run_control.h"
#include "stages/network/link_keys.h"
#include "stages/sources/roce/frame_taker.h"
#include "stages/sources/roce/layout_keys.h"
#include "stages/sources/roce/target_file.h"

namespace framewire::roce {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenLookups(250);
constexpr const char* kScatterVariable = "MLX5_SCATTER_TO_CQE";

/// Adding a variable may free the list that another thread's getenv is reading, and changing one does not. So
/// this one is added, with its default, before there are threads.
[[gnu::constructor]] void add_scatter_variable() {
  ::setenv(kScatterVariable, "1", 0);  // NOLINT(concurrency-mt-unsafe)
}

class RoceSource final : public Assembler {
 public:
  RoceSource(const StepConfig& config, StreamInfo stream, const StepContext& context)
      : config_(config),
        stream_(std::move(stream)),
        context_(context),
        peer_(config.options.get<std::string>("peer")) {
    if (const auto path = config.options.find<std::filesystem::path>("publish")) file_.emplace(*path);
    // Else mlx5 hands a SEND of up to 64 bytes to the CPU, which dies of copying it into GPU memory.
    if (config.options.get<std::string>("mode") == "send" && context.device.gpu() != nullptr)
      ::setenv(kScatterVariable, "0", 1);  // NOLINT(concurrency-mt-unsafe)
  }

  std::optional<StreamInfo> await_stream(Intake& /*intake*/) override {
    // So that a wrong address is told before any sink has opened a file.
    const rdma::BareQueuePair trial(config_.options.get<std::string>("address"), true, 1);
    return stream_;
  }

  void run(Intake& intake) override {
    const auto close = [this] {
      file_.reset();
      landing_.reset();
      link_.peers.front().connected = false;
      target_.clear();
      post_status();
    };
    link_.add({.name = peer_});
    try {
      if (open(intake)) receive(intake);
    } catch (const std::exception& error) {
      link_.peers.front().error = error.what();
      close();
      throw;
    }
    close();
  }

  bool saw_the_end() const override { return saw_the_end_; }

  void describe(StepReport& report) const override {
    if (link_.data_path.empty()) return;
    report.link = link_;
    report.busy_s = busy_s_;
  }

 private:
  double connect_timeout() const { return config_.options.get<double>("connect_timeout"); }

  TimePoint end_of_patience() const {
    const bool for_ever = context_.process.serving && !config_.options.given("connect_timeout");
    return for_ever ? TimePoint::max() : Clock::now() + from_seconds(connect_timeout());
  }

  /// Returns false if the stream is stopped first.
  bool open(Intake& intake) {
    check_gpudirect_memory(config_, {.gpudirect = config_.options.get<GpuDirect>("gpudirect")},
                           intake.ring());
    layout_ = layout_from(config_.options, stream_.format.bytes(), intake.ring().slots());
    unloader_ = make_unloader(intake.ring().memory());
    landing_.emplace(config_, layout_, context_, intake.ring().memory());
    for (const TimePoint deadline = end_of_patience(); !landing_->connect();) {
      if (Clock::now() >= deadline) {
        throw RunError(
            fmt::format("{} has answered no ARP request in {} s; check 'peer' and the cable, or give its "
                        "Ethernet address with 'ip neighbour add'",
                        peer_, connect_timeout()));
      }
      for (const TimePoint next = Clock::now() + kPauseBetweenLookups;
           Clock::now() < next && !intake.is_over();)
        intake.wait(next);
      if (intake.is_over()) return false;
    }
    link_.transport = layout_.reliable ? "roce-rc" : "roce-uc";
    link_.data_path = landing_->data_path();
    link_.checksums = layout_.checks_crc;
    return true;
  }

  std::unique_ptr<Unloader> make_unloader(Memory memory) const {
    const std::uint64_t mark = random_identity();
    if (const auto factory = context_.process.find<UnloaderFactory>(kUnloaderFactory))
      return (*factory)(layout_, mark);
    if constexpr (FRAMEWIRE_WITH_CUDA != 0) {
      if (memory == Memory::gpu) return make_cuda_unloader(layout_, mark, *context_.device.gpu());
    }
    return make_host_unloader(layout_, mark);
  }

  void publish() {
    const auto target = landing_->target();
    target_ = {target.begin(), target.end()};
    post_status();
    if (file_) file_->write(config_.options.get<std::string>("address"), target);
    log::info("{}: queue pair {} is ready for {}, with {} slots", config_.name, target.at("qpn"), peer_,
              layout_.slots);
  }

  void receive(Intake& intake) {
    Numbering numbering(layout_, intake, stream_.first_id);
    FrameTaker taker(layout_, *landing_, *unloader_, intake, numbering);
    landing_->post_receives();
    publish();
    const bool fell_silent = take_frames(intake, taker, numbering);
    if (!intake.is_over() || context_.control.stopping()) taker.finish();
    note_totals(taker, numbering);
    if (!landing_->error().empty()) throw RunError(landing_->error());
    if (fell_silent && !taker.has_heard()) {
      throw RunError(
          fmt::format("no frame came from {} in {} s; check that it has this stream's queue pair number "
                      "and key, and the same 'transport' and 'psn', or raise 'connect_timeout'",
                      peer_, connect_timeout()));
    }
    if (taker.has_heard() && numbering.totals().whole == 0) {
      log::warning(
          "{}: no frame came whole; check that 'shape', 'immediate', 'trailer' and 'first_count' are the "
          "sender's",
          config_.name);
    }
    if (fell_silent && stream_.expected_frames) numbering.give_up_to(*stream_.expected_frames);
    // UC says nothing of last frames that are lost.
    saw_the_end_ = !fell_silent || layout_.reliable || stream_.expected_frames;
  }

  /// Returns whether a silence has ended it.
  bool take_frames(Intake& intake, FrameTaker& taker, const Numbering& numbering) {
    const auto timeout = config_.options.find<double>("timeout");
    TimePoint silent_at = end_of_patience();
    for (bool has_news = false; !intake.is_over();) {
      const bool worked = taker.work();
      const TimePoint now = Clock::now();
      has_news |= worked;
      if (has_news && now >= next_post_) {
        note_totals(taker, numbering);
        has_news = false;
      }
      if (worked || taker.has_backlog())
        silent_at = timeout ? now + from_seconds(*timeout) : TimePoint::max();
      if (worked) continue;
      if (!taker.has_backlog() && (now >= silent_at || !landing_->error().empty()))
        return landing_->error().empty();
      const int descriptor = landing_->prepare_to_sleep();
      if (descriptor >= 0)
        intake.wait(std::min({silent_at, taker.deadline(), has_news ? next_post_ : TimePoint::max()}),
                    descriptor);
    }
    return false;
  }

  void note_totals(const FrameTaker& taker, const Numbering& numbering) {
    const Numbering::Totals& totals = numbering.totals();
    const std::uint64_t restarts = totals.restarts + landing_->sequence().restarts();
    const std::uint64_t repeats = totals.repeats + landing_->sequence().repeats();
    if (restarts > link_.reconnects)
      log::warning("{}: the sender's count has gone back; IDs go on from where they were", config_.name);
    if (repeats > 0 && link_.duplicates == 0)
      log::warning("{}: a frame has a count that has been before; check 'immediate' and 'trailer'",
                   config_.name);
    if (totals.whole == 0 && taker.crc_failures() > layout_.slots && !std::exchange(explained_crc_, true))
      log::warning("{}: no frame has had a good CRC; check 'shape', 'trailer' and the MTU", config_.name);
    link_.peers.front() = {
        .name = peer_, .connected = taker.has_heard(), .frames = totals.whole, .reconnects = restarts};
    link_.reconnects = restarts;
    link_.duplicates = repeats;
    link_.incomplete = totals.incomplete;
    link_.checksum_failures = taker.crc_failures();
    link_.staged_bytes = landing_->is_staged() ? taker.copies() * layout_.frame_bytes : 0;
    busy_s_ = taker.busy_s();
    post_status();
  }

  void post_status() {
    next_post_ = Clock::now() + kStatusInterval;
    if (!context_.process.on_link_status || link_.data_path.empty()) return;
    context_.process.on_link_status(
        {.name = config_.name, .type = "roce", .busy_s = busy_s_, .link = link_, .summary = target_});
  }

  StepConfig config_;
  StreamInfo stream_;
  StepContext context_;
  std::string peer_;
  Layout layout_;
  std::unique_ptr<Unloader> unloader_;
  std::optional<Landing> landing_;
  std::optional<TargetFile> file_;
  std::map<std::string, double> target_;
  StepReport::Link link_;
  double busy_s_ = 0;
  TimePoint next_post_;
  bool saw_the_end_ = false;
  bool explained_crc_ = false;
};

}  // namespace

std::unique_ptr<Source> make_roce_source(const StepConfig& config, StreamInfo stream,
                                         const StepContext& context) {
  return make_assembling_source(config.name, std::make_unique<RoceSource>(config, std::move(stream), context),
                                context);
}

}  // namespace framewire::roce
