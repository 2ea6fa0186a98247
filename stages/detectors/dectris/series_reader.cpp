#include "stages/detectors/dectris/series_reader.h"

#include <algorithm>

#include "pipeline/base/core/log.h"

namespace framewire::dectris {
namespace {

constexpr const char* kOfAnotherSeries = "it is of another series";
/// So many messages in a row show which series the detector is taking.
constexpr std::size_t kConvincing = 8;

}  // namespace

// No line has an image's number, so that its repeats are left out of the log.
void Refusals::add_bad(std::string_view fault) {
  ++bad;
  log::sparingly(fmt::format("{}: a message is refused: {}", name, fault));
}

void Refusals::add_foreign(std::string_view why, std::uint64_t messages) {
  foreign += messages;
  log::sparingly(fmt::format("{}: a message is refused: {}", name, why));
}

void Refusals::add_late(std::string_view why) {
  ++late;
  log::sparingly(fmt::format("{}: an image is left out: {}", name, why));
}

SeriesReader::Step SeriesReader::read(std::optional<Message>& image) {
  std::optional<Message> message = is_replaced_ ? std::nullopt : connection_.next();
  if (!message) return Step::idle;
  if (!message->fault.empty()) {
    refusals_.add_bad(message->fault);
    if (name_ && message->series && message->series->matches(*name_) && message->image.id)
      image = std::move(message);
    return Step::other_message;
  }
  if (!is_own(*message)) {
    take_other(std::move(*message));
    return Step::other_message;
  }
  take_own(std::move(*message), image);
  return Step::own_message;
}

bool SeriesReader::is_own(const Message& message) const {
  const bool is_start = message.kind == Message::Kind::start;
  if (!name_)
    return is_start || (message.kind == Message::Kind::image && !connection_.is_past(*message.series));
  // A name comes again from a detector that has restarted, or from a recording that is played again.
  const bool begins_anew = is_start && (has_ended_ || connection_.count() > connections_);
  return message.series->matches(*name_) && !begins_anew;
}

void SeriesReader::take_own(Message message, std::optional<Message>& image) {
  // The next series' start may only have overtaken the last messages of this one.
  if (!has_lone_start() || connection_.is_past(*strangers_.front().series) || ++overtaken_ >= kConvincing)
    refuse_strangers();
  if (!name_) {
    name_ = message.series;
    connections_ = std::max<std::uint64_t>(connection_.count(), 1);
  }
  if (message.kind == Message::Kind::image) {
    image = std::move(message);
  } else if (message.kind == Message::Kind::end) {
    has_ended_ = true;
  } else {
    start_ = std::move(message);
  }
}

void SeriesReader::take_other(Message message) {
  const bool is_start = message.kind == Message::Kind::start;
  const bool is_end = message.kind == Message::Kind::end;
  const bool is_theirs = !strangers_.empty() && strangers_.front().series->matches(*message.series);
  if (!is_start && !is_theirs && connection_.is_past(*message.series)) {
    if (!is_end) refusals_.add_late("the stream of its series has ended");
    return;
  }
  if (is_end && !is_theirs) return refusals_.add_foreign("it ends a series that has not begun here");
  const auto is_copy = [&](const Message& other) {
    return other.kind == message.kind && other.image.id == message.image.id;
  };
  // However often a stray comes, it is no new series.
  const bool follows_start = has_lone_start();
  if (is_theirs ? std::ranges::any_of(strangers_, is_copy) : follows_start && !is_start)
    return refusals_.add_foreign(kOfAnotherSeries);
  const bool are_whole = !strangers_.empty() && strangers_.back().kind == Message::Kind::end;
  if (!is_start && !is_theirs && !are_whole) refuse_strangers();
  // A start goes before the images that have overtaken it.
  const bool goes_first = is_start && is_theirs && !are_whole;
  strangers_.insert(goes_first ? strangers_.begin() : strangers_.end(), std::move(message));
  is_replaced_ = is_start || follows_start || (are_whole && !is_theirs) || strangers_.size() >= kConvincing;
  // A start alone may be a stray, unless what follows it could not be told from this series.
  if (has_lone_start() && name_ && !strangers_.front().series->matches(*name_)) is_replaced_ = false;
}

bool SeriesReader::has_lone_start() const {
  return strangers_.size() == 1 && strangers_.front().kind == Message::Kind::start;
}

void SeriesReader::refuse_strangers() {
  if (strangers_.empty()) return;
  refusals_.add_foreign(kOfAnotherSeries, strangers_.size());
  strangers_.clear();
  overtaken_ = 0;
}

bool SeriesReader::seems_over() const {
  return has_ended_ || has_lone_start() ||
         (!strangers_.empty() &&
          (strangers_.back().kind == Message::Kind::end || connection_.count() > connections_));
}

void SeriesReader::close(bool may_go_on) {
  for (; !strangers_.empty(); strangers_.pop_back()) connection_.put_back(std::move(strangers_.back()));
  if (name_ && !may_go_on) connection_.note_past(*name_);
  name_.reset();
}

}  // namespace framewire::dectris
