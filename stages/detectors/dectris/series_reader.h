#pragma once

#include "stages/detectors/dectris/connection.h"

namespace framewire::dectris {

/// Of the messages that do not become frames. It logs them too.
struct Refusals {
  /// The step's.
  std::string name;
  std::uint64_t bad = 0;
  std::uint64_t foreign = 0;
  std::uint64_t late = 0;
  std::uint64_t repeated = 0;

  void add_bad(std::string_view fault);
  void add_foreign(std::string_view why, std::uint64_t messages = 1);
  void add_late(std::string_view why);
};

/// Picks one series out of a connection's messages, and leaves those of the next.
class SeriesReader {
 public:
  enum class Step : std::uint8_t { idle, other_message, own_message };

  SeriesReader(Connection& connection, Refusals& refusals) : connection_(connection), refusals_(refusals) {}

  /// Reads one message, if there is one. If that is an image of the series, even a bad one, `image` has it.
  Step read(std::optional<Message>& image);
  /// Unless the series `may_go_on`, what else comes of it is late.
  void close(bool may_go_on);

  /// Nothing before its first message.
  const std::optional<SeriesName>& name() const { return name_; }
  /// Null if its start was missed, or has been let go.
  const Setup* setup() const { return start_.setup.get(); }
  void let_go_of_start() { start_ = {}; }

  bool has_ended() const { return has_ended_; }
  /// Whether it has ended or another seems to have begun, though an image may yet come.
  bool seems_over() const;
  /// Whether another has begun. Nothing more is read then.
  bool is_replaced() const { return is_replaced_; }

 private:
  bool is_own(const Message& message) const;
  void take_own(Message message, std::optional<Message>& image);
  void take_other(Message message);
  void refuse_strangers();
  bool has_lone_start() const;

  Connection& connection_;
  Refusals& refusals_;
  std::optional<SeriesName> name_;
  Message start_;
  /// The connection's count when the series began.
  std::uint64_t connections_ = 0;
  bool has_ended_ = false;
  bool is_replaced_ = false;
  /// The latest messages, while they are all of one other series. They are strays, or its start was lost.
  std::deque<Message> strangers_;
  /// How many of this series' messages have come after another's start.
  std::size_t overtaken_ = 0;
};

}  // namespace framewire::dectris
