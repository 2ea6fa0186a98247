#include "stages/detectors/dectris/connection.h"

#include <algorithm>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"

namespace framewire::dectris {

Connection::Connection(Settings settings)
    : settings_(std::move(settings)),
      socket_(zeromq::Socket::Kind::pull, {.queue = settings_.queue,
                                           .most_part_bytes = settings_.most_message_bytes,
                                           .keepalive = std::chrono::seconds(12),
                                           .events = true}),
      parser_(settings_.is_stream1 ? make_stream1_parser() : make_stream2_parser()) {
  socket_.connect(settings_.address);
}

std::optional<Message> Connection::next() {
  if (messages_.empty()) receive();
  const TimePoint now = Clock::now();
  // Whether a start is a new one may depend on a connection that was made just before it.
  if (now >= next_look_ || (!messages_.empty() && messages_.front().kind == Message::Kind::start)) {
    follow_events();
    next_look_ = now + kLongestSleep / 2;
  }
  constexpr std::chrono::milliseconds kTimeToRedial(250);
  // Only with nothing waiting in the socket, which would be lost.
  if (messages_.empty() && hung_up_at_ && now >= *hung_up_at_ + kTimeToRedial) dial_again();
  if (messages_.empty()) return std::nullopt;
  std::optional<Message> message(std::move(messages_.front()));
  messages_.pop_front();
  return message;
}

void Connection::receive() {
  while (messages_.empty()) {
    if (!part_) part_ = std::make_shared<zeromq::Part>();
    if (!socket_.receive(*part_)) return;
    parser_->take({part_->bytes(), !part_->more(), part_}, messages_);
    part_.reset();
  }
  for (Message& message : messages_) {
    message.arrival = Clock::now();
    message.arrival_ns = utc_now_ns();
  }
  if (away_since_) away_since_ = Clock::now();
}

void Connection::follow_events() {
  while (const auto event = socket_.next_event()) {
    hung_up_at_.reset();
    if (*event == zeromq::Socket::Event::connected) {
      if (count_++ > 0) past_.clear();
      away_since_.reset();
      log::info("{}: connected to {}", settings_.name, address());
    } else if (*event == zeromq::Socket::Event::disconnected) {
      hung_up_at_ = Clock::now();
      had_handshake_ = !away_since_;
      if (!had_handshake_) continue;
      away_since_ = hung_up_at_;
      log::info("{}: the connection to {} has ended", settings_.name, address());
    }
  }
}

/// libzmq has given the peer up for breaking its rules, and does not say which.
void Connection::dial_again() {
  follow_events();
  if (!std::exchange(hung_up_at_, std::nullopt)) return;
  socket_.disconnect(address());
  socket_.connect(address());
  if (had_handshake_) {
    messages_.emplace_back().fault =
        fmt::format("it is over 'max_message_mib' ({}), or no ZeroMQ; those just behind it are lost too",
                    human_bytes(static_cast<std::uint64_t>(settings_.most_message_bytes)));
    return;
  }
  log::sparingly(fmt::format(
      "{}: {} is no ZeroMQ PUSH socket; a detector has Stream2 at port 31001, and Stream v1 at 9999",
      settings_.name, address()));
}

void Connection::note_past(const SeriesName& series) {
  constexpr std::size_t kRemembered = 8;
  past_.push_back(series);
  if (past_.size() > kRemembered) past_.pop_front();
}

bool Connection::is_past(const SeriesName& series) const {
  return std::ranges::any_of(past_, [&](const SeriesName& one) { return one.matches(series); });
}

}  // namespace framewire::dectris
