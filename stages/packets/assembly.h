#pragma once

#include <memory>

#include "stages/packets/sequencer.h"

namespace framewire::packets {

/// Makes frames of datagrams. It has no socket and no clock, and may outlive a stream.
class Assembly {
 public:
  /// Where a port's next payloads belong, if they come in order.
  struct Landing {
    std::byte* first = nullptr;
    std::size_t packets = 0;
    std::size_t header_bytes = 0;
    std::size_t payload_bytes = 0;
  };

  /// Only the first `ports` have landings.
  Assembly(std::unique_ptr<Protocol> protocol, std::size_t ports);

  void begin_stream(Outlet outlet, TimePoint now);
  /// For a stream that is stopped: it is done once the frames that have begun are, so that none is cut in
  /// two.
  void begin_no_more(TimePoint now);
  /// Passes on all frames that have begun. With `gives_up`, the rest of a stream of known length is missing,
  /// and the next begins with whatever frame comes first.
  void end_stream(TimePoint now, bool gives_up);

  void take(const Datagram& datagram, TimePoint now);
  /// It holds until anything but take_landed() is called.
  Landing landing(std::size_t port);
  /// For a datagram that was read to the landing's next place. If that was wrong it returns false, and this
  /// datagram and those after it must be moved out before any is taken.
  bool take_landed(const Datagram& header, Bytes payload, TimePoint now);

  /// Call when all that has come is taken. Returns when to call it again.
  TimePoint on_idle(TimePoint now);
  /// For a recording, in place of that: nothing runs out, but a pause tells acquisitions apart.
  void before_packet_at(TimePoint now);

  /// The frame that a port's next packet is likely to be of.
  std::uint64_t frame_at(std::size_t port) const { return cursors_[port].frame; }
  /// Of the last packet that was the protocol's.
  TimePoint last_heard() const { return last_heard_; }
  bool is_done() const { return window_.is_done(); }
  const Layout& layout() const { return protocol_->layout(); }

 private:
  /// What follows a port's last packet.
  struct Cursor {
    std::uint64_t frame = 0;
    std::uint64_t offset = 0;
    Range share{};
    Range payload{};
    /// Whether that packet had followed the one before it.
    bool in_order = false;
  };

  struct Copy {
    std::vector<std::byte> bytes;
    Datagram datagram;
    std::uint64_t frame = 0;
    TimePoint time;
  };

  void note(const Piece& piece, std::size_t port, TimePoint now);
  void keep_for_opening(const Datagram& datagram, std::uint64_t frame, TimePoint now);
  std::optional<std::uint64_t> first_frame(std::uint64_t least_packets) const;
  void open(std::uint64_t least_packets);
  void split(const Datagram& datagram, TimePoint now);
  void release_all(TimePoint now);
  Counts& counts() const { return *window_.outlet().counts; }

  std::unique_ptr<Protocol> protocol_;
  std::uint64_t frame_bytes_;
  FrameWindow window_;
  Sequencer sequencer_{window_};
  std::vector<Cursor> cursors_;
  /// The first datagrams wait here, as they may come in any order, until they show where the count starts.
  std::vector<Copy> opening_;
  std::size_t opening_bytes_ = 0;
  TimePoint open_at_ = TimePoint::max();
  bool is_open_ = false;
  bool is_surveyed_ = false;
  TimePoint last_heard_;
  bool has_paused_ = false;
};

}  // namespace framewire::packets
