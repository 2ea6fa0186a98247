#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/base/core/error.h"
#include "pipeline/base/core/waker.h"
#include "pipeline/base/device/host_memory.h"
#include "pipeline/transport/link/address.h"
#include "pipeline/transport/link/address_range.h"
#include "pipeline/transport/protocol/messages.h"
#include "pipeline/transport/protocol/token.h"

namespace framewire {

/// The values are those on the wire.
enum class LinkRole : std::uint8_t { sender = 1, receiver = 2 };

enum class GpuDirect : std::uint8_t { automatic, require, off };

struct LinkOptions {
  Address address;
  /// Where it listens besides.
  std::vector<Address> more_addresses;
  bool listen = false;
  LinkRole role = LinkRole::sender;
  Duration timeout = std::chrono::seconds(5);
  Duration connect_timeout = std::chrono::seconds(30);
  /// Whether a stream may go on over a new connection.
  bool reconnect = true;
  GpuDirect gpudirect = GpuDirect::automatic;
  /// For a receiver: what its ring can hold besides plain arrays.
  bool takes_compressed = false;
  bool takes_tables = false;
  /// For a sender with several addresses, of which some may lead to one receiver.
  bool asks_identity = false;
  /// What a receiver answers to that, or 0 if it takes only one path.
  std::uint64_t identity = 0;
  std::optional<std::uint8_t> tos;
  /// TCP connections for frames, or 0 to leave that to the peer.
  std::uint16_t connections = 0;
  std::optional<protocol::Token> token;
  /// Who may connect. Empty for anyone.
  std::vector<AddressRange> allow;
  /// Hears of each caller from an allowed address whom a listener turns away.
  std::function<void(const std::string& peer, const std::string& reason)> on_turned_away;

  std::vector<Address> addresses() const {
    std::vector<Address> all = more_addresses;
    all.insert(all.begin(), address);
    return all;
  }
};

/// The connection is gone.
class LinkLost : public RunError {
 public:
  using RunError::RunError;
};

/// A link cannot reach GPU memory itself, so frames have to be staged.
class NoDirectPath : public RunError {
 public:
  /// Staging is this link's normal way, or was asked for.
  NoDirectPath() : RunError("this link moves host memory only") {}
  NoDirectPath(std::string wanted_path, const std::string& reason, std::string remedy_text)
      : RunError(reason), wanted(std::move(wanted_path)), remedy(std::move(remedy_text)) {}

  std::string wanted;
  std::string remedy;
};

/// What a link needs to take on a ring.
struct LinkSetup {
  Device& device;
  /// Set-up that waits on the peer gives up once this is true.
  std::function<bool()> cancelled;
  std::function<void(Fallback)> report_fallback;
  /// Whether the ring may hold frames, which must then be left alone.
  bool ring_in_use = false;
  /// For a receiver: whether frames may be shorter than their slots.
  bool lengths_vary = false;
};

/// What a link means for the checksums of its frames.
struct ChecksumTerms {
  /// It adds the sum over a frame's blocks to the header's checksum as it sends, and subtracts it as it
  /// receives.
  bool sums_blocks = false;
  /// The sender can write any slot of the ring, whatever its credits.
  bool writes_may_stray = false;
  /// A frame may be written long before those with earlier credits.
  bool frames_overtake = false;
};

/// Whether bytes of frames have come since the last poll.
enum class Movement : std::uint8_t { unknown, none, some };

struct LinkEvents {
  /// The next bytes of the peer's messages.
  std::vector<std::byte> control;
  /// Frames that are complete in their slots and visible to the device, in credit order.
  std::vector<protocol::FrameHeader> arrived;
  /// The credits of those that failed their checksums.
  std::vector<std::uint64_t> damaged;
  /// Credits whose frames the link has finished reading.
  std::vector<std::uint64_t> written;
  Movement movement = Movement::unknown;
  /// The highest credit whose frame has become complete, from a link that may hold it back for earlier ones.
  std::optional<std::uint64_t> newest_landed;
  /// From a link whose terms can change.
  std::optional<ChecksumTerms> checksum_terms;

  /// Keeps its memory.
  void clear() {
    control.clear();
    arrived.clear();
    damaged.clear();
    written.clear();
    movement = Movement::unknown;
    newest_landed.reset();
    checksum_terms.reset();
  }
};

struct LinkStatus {
  std::string transport;
  std::string data_path = "host";
  std::uint64_t staged_bytes = 0;
  /// How long frames were in transit, where this end can tell.
  double busy_s = 0;
  std::string peer{};
};

/// One connection. It moves bytes and knows none of the protocol's rules.
///
/// One poller thread calls everything but attach(), and none of those calls blocks. Destroying the link
/// fences it: afterwards the peer cannot write to the ring.
class Link {
 public:
  virtual ~Link() = default;

  /// Takes on the ring that frames leave from or land in. This can be slow,
  /// so it runs on another thread while the poller keeps heartbeats going; it returns before the
  /// first open_slot() or write_frame(). After NoDirectPath it may be called again with a pinned ring.
  virtual void attach(const Ring& ring, const LinkSetup& setup) = 0;

  /// Said once, between attach() and the first credit or frame, if frames have checksums. `in_place` is false
  /// if the ring that it was given only stages them.
  virtual ChecksumTerms use_checksums(ChecksumKind /*kind*/, bool /*in_place*/) { return {}; }

  virtual void send_control(std::span<const std::byte> bytes) = 0;
  /// Readies the credit's slot for a frame, and says where the sender must write.
  virtual protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) = 0;
  /// The sender has returned the credit.
  virtual void close_slot(std::uint64_t credit) = 0;
  virtual void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                           std::uint32_t source_slot) = 0;

  /// Adds to `events` and says whether anything moved. If it throws, what it added is still good.
  virtual bool poll(LinkEvents& events) = 0;
  /// Says what must wake the poller, which is about to sleep.
  virtual void plan_sleep(SleepPlan& plan) = 0;

  virtual LinkStatus status() const = 0;

  /// Set by a link whose receiver must have the sender's ring before it can accept, and so says beforehand.
  std::optional<bool> peer_takes_compressed;
  /// Whether the greetings have agreed that the receiver says who it is.
  bool tells_identity = false;
};

/// For a link that touches a frame's bytes before the protocol has seen its header.
inline void check_fits(const protocol::FrameHeader& header, const Ring& ring) {
  if (header.length > ring.frame_bytes()) {
    throw protocol::Violation(protocol::Rule::header, "a frame has " + std::to_string(header.length) +
                                                          " bytes, and the hello said " +
                                                          std::to_string(ring.frame_bytes()));
  }
}

/// For a link that wraps another, and has work to do on frames before they count as arrived: polls `inner`,
/// and gives its arrivals to `hold` in place of `events`, even if it then throws.
template <class Hold>
bool poll_holding_back(Link& inner, LinkEvents& events, Hold hold) {
  const std::size_t passed_on = events.arrived.size();
  try {
    const bool moved = inner.poll(events);
    for (const protocol::FrameHeader& header : std::span(events.arrived).subspan(passed_on)) hold(header);
    events.arrived.resize(passed_on);
    return moved;
  } catch (...) {
    events.arrived.resize(passed_on);
    throw;
  }
}

}  // namespace framewire
