#include "stages/detectors/dectris/dectris_source.h"

#include "framewire/assembler.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/process_scope.h"
#include "pipeline/base/core/run_control.h"
#include "stages/detectors/dectris/first_images.h"
#include "stages/detectors/dectris/frame_maker.h"
#include "stages/detectors/dectris/image_order.h"
#include "stages/detectors/dectris/series_facts.h"
#include "stages/detectors/dectris/series_reader.h"
#include "stages/drop_reasons.h"
#include "stages/sources/geometry_key.h"

namespace framewire::dectris {
namespace {

std::shared_ptr<Connection> connection_for(const StepConfig& config, ProcessScope& process) {
  const Options& keys = config.options;
  return process.keep<Connection>(
      "dectris " + config.name,
      Connection::Settings{config.name, keys.get<std::string>("connect"),
                           keys.get<std::string>("protocol") == "stream1",
                           static_cast<int>(keys.get<std::int64_t>("queue")),
                           keys.get<std::int64_t>("max_message_mib") * static_cast<std::int64_t>(kMiB)});
}

/// One series. It reads no message while an image waits for a slot, so that the detector keeps them.
class DectrisSource final : public Assembler {
 public:
  DectrisSource(const StepConfig& config, StreamInfo stream, const StepContext& context)
      : config_(config),
        stream_(std::move(stream)),
        control_(context.control),
        process_(context.process),
        deadline_(from_seconds(config.options.get<double>("deadline"))),
        timeout_s_(config.options.find<double>("timeout")),
        connect_timeout_s_(config.options.get<double>("connect_timeout")),
        connection_(connection_for(config, context.process)),
        connections_before_(std::max<std::uint64_t>(connection_->count(), 1)),
        refusals_{config.name},
        series_(*connection_, refusals_),
        order_(static_cast<std::size_t>(config.options.get<std::int64_t>("reorder"))) {}

  /// A stream that fails leaves the rest of its series out, or the next stream would fail on it too.
  ~DectrisSource() override { series_.close(ending_ == Ending::silent || ending_ == Ending::lost); }

  std::optional<StreamInfo> await_stream(Intake& intake) override {
    intake_ = &intake;
    await_first_images();
    if (control_.stopping()) return std::nullopt;
    const auto channel = config_.options.find<std::string>("channel");
    std::vector<Pixels> planes =
        first_.empty() ? announced_planes(series_.setup(), channel) : first_.planes(series_.setup(), channel);
    if (planes.empty()) {
      if (ending_ == Ending::lost) throw_lost();
      log::warning("{}: series {} has had no image, and its start tells no size", config_.name,
                   series_.name()->number);
      return std::nullopt;
    }
    describe_stream(std::move(planes));
    return stream_;
  }

  void run(Intake& /*intake*/) override {
    for (Message& image : first_.take()) add(std::move(image));
    last_heard_ = Clock::now();
    while (!ending_ && !control_.stopping()) turn();
    pass_on_held();
    if (ending_) account_for_the_rest();
    post_status();
  }

  bool saw_the_end() const override { return series_.has_ended() || ending_ == Ending::ended; }

  void describe(StepReport& report) const override {
    report.link = link();
    report.summary = {{"bad_messages", static_cast<double>(refusals_.bad)},
                      {"foreign_messages", static_cast<double>(refusals_.foreign)},
                      {"late_images", static_cast<double>(refusals_.late)},
                      {"repeated_images", static_cast<double>(refusals_.repeated)}};
  }

 private:
  enum class Ending : std::uint8_t { ended, replaced, silent, lost };

  void await_first_images() {
    while (!ending_ && !control_.stopping() && !first_.are_convincing(series_.setup())) {
      const SeriesReader::Step step = read();
      if (step == SeriesReader::Step::own_message) continue;
      const TimePoint now = Clock::now();
      // More images may be long in coming, and there is nothing else to hold these against.
      if (!tells_size(series_.setup()) && first_.came_by(now - deadline_)) return;
      if (series_.name()) {
        ending_ = ending_at(now);
      } else if (is_lost(now) && (!process_.serving || config_.options.given("connect_timeout"))) {
        throw RunError(
            fmt::format("{}: no connection to {} in {} s; check 'connect' and that the stream's mode is "
                        "enabled, or raise 'connect_timeout'",
                        config_.name, connection_->address(), connect_timeout_s_));
      }
      if (step == SeriesReader::Step::idle && !ending_) rest(now);
    }
  }

  void describe_stream(std::vector<Pixels> planes) {
    const Setup none;
    const Setup& setup = series_.setup() != nullptr ? *series_.setup() : none;
    if (series_.setup() == nullptr) {
      log::warning("{}: series {} began before this receiver joined, so it has no geometry, mask or angles",
                   config_.name, series_.name()->number);
    }
    maker_.emplace(std::move(planes), config_.options.get<bool>("check_blocks"));
    stamper_.emplace(setup);
    stream_.format = maker_->format();
    stream_.fields = stamper_->fields();
    if (setup.images > 0U && setup.images < kImageIdLimit) stream_.expected_frames = setup.images;
    describe_series(config_.name, *series_.name(), setup, maker_->planes(), stream_);
    follow_geometry_key(stream_.attributes, config_.options, stream_.format);
    order_.set_series(stream_.expected_frames, series_.setup() == nullptr);
    series_.let_go_of_start();
  }

  SeriesReader::Step read() {
    std::optional<Message> image;
    const SeriesReader::Step step = series_.read(image);
    const TimePoint now = Clock::now();
    if (step == SeriesReader::Step::own_message) last_heard_ = now;
    if (now >= next_post_) post_status();
    if (!image) return step;
    if (!image->fault.empty()) {
      order_.note_damaged(*image->image.id);
    } else if (maker_) {
      add(std::move(*image));
    } else if (const auto odd = first_.add(std::move(*image))) {
      refusals_.add_bad("its image is not as the start says, or is one of many copies");
      order_.note_damaged(*odd);
    }
    return step;
  }

  void add(Message image) {
    const ImageOrder::Arrival arrival = order_.add(std::move(image));
    if (arrival == ImageOrder::Arrival::repeated) ++refusals_.repeated;
    if (arrival == ImageOrder::Arrival::late)
      refusals_.add_late("it came after it was given up; raise 'reorder' or 'deadline'");
    if (arrival == ImageOrder::Arrival::past_the_end)
      refusals_.add_foreign("its image's number is past those that the start announced");
  }

  void turn() {
    if (order_.next() != nullptr) {
      if (!pass_on_next()) intake_->wait(TimePoint::max());
      return;
    }
    if (order_.is_full()) return drop(order_.give_up());
    if (order_.is_complete() && series_.has_ended()) {
      ending_ = Ending::ended;
      return;
    }
    const SeriesReader::Step step = read();
    if (step == SeriesReader::Step::own_message) return;
    const TimePoint now = Clock::now();
    if (order_.is_overdue(now - deadline_)) return drop(order_.give_up());
    ending_ = ending_at(now);
    if (step == SeriesReader::Step::idle && !ending_) rest(now);
  }

  std::optional<Ending> ending_at(TimePoint now) const {
    if (series_.is_replaced()) return series_.has_ended() ? Ending::ended : Ending::replaced;
    // A series that has all its images waits for its end too, which would else be left to another receiver.
    if (series_.seems_over() || order_.is_complete()) {
      // With no length to fall short of, nothing is known to be outstanding.
      const bool is_whole = maker_ && !stream_.expected_frames && series_.has_ended() && !order_.is_held_up();
      if (!is_whole && now < last_heard_ + deadline_) return std::nullopt;
      return series_.has_ended() || order_.is_complete() ? Ending::ended : Ending::replaced;
    }
    if (is_lost(now)) return Ending::lost;
    const bool has_flowed = maker_ || !first_.empty();
    if (has_flowed && timeout_s_ && now >= last_heard_ + from_seconds(*timeout_s_)) return Ending::silent;
    return std::nullopt;
  }

  bool is_lost(TimePoint now) const {
    const auto since = connection_->away_since();
    return since && now >= std::max(*since, last_heard_) + from_seconds(connect_timeout_s_);
  }

  void rest(TimePoint now) {
    intake_->wait(now + std::min<Duration>(deadline_, Connection::kLongestSleep), connection_->descriptor());
  }

  /// Returns false if there is no slot for it.
  bool pass_on_next() {
    const auto slot = intake_->take_slot();
    if (!slot) return false;
    const Message& image = *order_.next();
    try {
      const std::size_t bytes = maker_->fill(image.image, intake_->ring().slot(*slot));
      frame_.bytes = stream_.format.is_compressed() ? static_cast<std::uint32_t>(bytes) : 0;
    } catch (const InputError& error) {
      refusals_.add_bad(error.what());
      intake_->give_back(*slot);
      order_.refuse();
      return true;
    }
    frame_.id = stream_.first_id + *image.image.id;
    stamper_->stamp(image, frame_);
    frames_ += intake_->publish(frame_, *slot);
    refusals_.repeated += order_.pass();
    // The time spent waiting for a slot is no silence of the detector's.
    last_heard_ = Clock::now();
    return true;
  }

  /// The images that have come are worth keeping even if the stream is stopping, but not for ever.
  void pass_on_held() {
    constexpr std::chrono::seconds kPatienceAtStop(2);
    TimePoint give_up_at = Clock::now() + kPatienceAtStop;
    while (order_.next() != nullptr || order_.is_held_up()) {
      if (order_.is_held_up()) {
        drop(order_.give_up());
      } else if (!pass_on_next()) {
        const TimePoint now = Clock::now();
        if (!control_.stopping()) give_up_at = now + kPatienceAtStop;
        if (control_.halted() || now >= give_up_at) {
          drop({{*order_.next()->image.id, 1}, control_.halted() ? kStreamFailed : kNoFreeSlot});
          order_.pass();
        } else {
          intake_->wait(now + Connection::kLongestSleep);
        }
      }
    }
  }

  void account_for_the_rest() {
    std::uint64_t unsent = 0;
    while (const auto gap = order_.give_up_rest()) {
      if (gap->reason == kEndedEarly) unsent = gap->ids.count;
      drop(*gap);
    }
    if (ending_ == Ending::lost) throw_lost();
    if (unsent == 0 && frames_ > 0 && (ending_ == Ending::ended || stream_.expected_frames)) return;
    const char* cause =
        ending_ == Ending::silent ? "has been silent for 'timeout'" : "has given way to another";
    const std::string why =
        fmt::format("{}: series {} {}, with {} of {} images", config_.name, series_.name()->number,
                    ending_ == Ending::ended ? "has ended" : cause, frames_,
                    stream_.expected_frames ? std::to_string(*stream_.expected_frames) : "its");
    log::warning("{}", why);
    control_.interrupt(why);
  }

  [[noreturn]] void throw_lost() const {
    throw RunError(
        fmt::format("{}: lost {} during series {}, and it has not come back in {} s ('connect_timeout')",
                    config_.name, connection_->address(), series_.name()->number, connect_timeout_s_));
  }

  void drop(const ImageOrder::Gap& gap) {
    intake_->drop({stream_.first_id + gap.ids.first, gap.ids.count}, gap.reason);
  }

  StepReport::Link link() const {
    StepReport::Link link{.transport = config_.options.get<std::string>("protocol"),
                          .data_path = "host",
                          .duplicates = refusals_.repeated,
                          .checksum_failures = refusals_.bad};
    const bool connected = !connection_->away_since();
    link.add({.name = connection_->address(),
              .connected = connected,
              .frames = frames_,
              .reconnects = std::max(connection_->count(), connections_before_) - connections_before_,
              .error = connected || ending_ == Ending::ended ? "" : "no connection"});
    return link;
  }

  void post_status() {
    next_post_ = Clock::now() + kStatusInterval;
    if (process_.on_link_status) process_.on_link_status({.name = config_.name, .link = link()});
  }

  StepConfig config_;
  StreamInfo stream_;
  RunControl& control_;
  ProcessScope& process_;
  Duration deadline_;
  std::optional<double> timeout_s_;
  double connect_timeout_s_;
  std::shared_ptr<Connection> connection_;
  std::uint64_t connections_before_;
  Refusals refusals_;
  SeriesReader series_;
  FirstImages first_;
  ImageOrder order_;
  /// These two once the stream is known.
  std::optional<FrameMaker> maker_;
  std::optional<Stamper> stamper_;
  Intake* intake_ = nullptr;
  FrameStamp frame_;
  std::uint64_t frames_ = 0;
  std::optional<Ending> ending_;
  /// When the series last had a message.
  TimePoint last_heard_ = Clock::now();
  TimePoint next_post_;
};

}  // namespace

std::unique_ptr<Source> make_dectris_source(const StepConfig& config, StreamInfo stream,
                                            const StepContext& context) {
  return make_assembling_source(config.name,
                                std::make_unique<DectrisSource>(config, std::move(stream), context), context);
}

}  // namespace framewire::dectris
