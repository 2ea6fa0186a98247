#pragma once

#include "pipeline/base/core/clock.h"
#include "stages/detectors/dectris/message.h"
#include "stages/detectors/zeromq.h"

namespace framewire::dectris {

/// The socket to a detector. It outlives streams, so that what comes between two waits for the second.
class Connection {
 public:
  struct Settings {
    /// The step's, for the log.
    std::string name;
    std::string address;
    bool is_stream1 = false;
    int queue = 0;
    std::int64_t most_message_bytes = 0;
  };

  explicit Connection(Settings settings);

  /// Never waits.
  std::optional<Message> next();
  /// It will be the next.
  void put_back(Message message) { messages_.push_front(std::move(message)); }

  /// Can be read when next() may have more, once that has had nothing.
  int descriptor() const { return socket_.descriptor(); }
  /// How long its caller may sleep on that, as it says nothing of the connection's coming and going.
  static constexpr std::chrono::milliseconds kLongestSleep{50};

  const std::string& address() const { return settings_.address; }
  /// Since when there has been neither a connection nor a message, unless it is connected.
  std::optional<TimePoint> away_since() const { return away_since_; }
  /// How often it has connected.
  std::uint64_t count() const { return count_; }

  /// A series that has had its stream. A detector that restarts may use its name again.
  void note_past(const SeriesName& series);
  bool is_past(const SeriesName& series) const;

 private:
  void receive();
  void follow_events();
  void dial_again();

  Settings settings_;
  zeromq::Socket socket_;
  std::unique_ptr<Parser> parser_;
  std::deque<Message> messages_;
  /// To be received into.
  std::shared_ptr<zeromq::Part> part_;
  std::optional<TimePoint> away_since_ = Clock::now();
  std::uint64_t count_ = 0;
  TimePoint next_look_;
  /// When a connection ended, unless libzmq has since said that it dials again.
  std::optional<TimePoint> hung_up_at_;
  bool had_handshake_ = false;
  std::deque<SeriesName> past_;
};

}  // namespace framewire::dectris
