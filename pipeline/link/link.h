#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/core/error.h"
#include "pipeline/core/waker.h"
#include "pipeline/device/device.h"
#include "pipeline/link/address.h"
#include "pipeline/protocol/messages.h"

namespace framewire {

/// The values are those on the wire.
enum class LinkRole : std::uint8_t { sender = 1, receiver = 2 };

enum class GpuDirect : std::uint8_t { automatic, require, off };

struct LinkOptions {
  Address address;
  bool listen = false;
  LinkRole role = LinkRole::sender;
  Duration timeout = std::chrono::seconds(5);
  Duration connect_timeout = std::chrono::seconds(30);
  GpuDirect gpudirect = GpuDirect::automatic;
  std::optional<std::uint8_t> tos;
  /// TCP connections for frames, or 0 to leave that to the peer.
  std::uint16_t connections = 0;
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
};

struct LinkEvents {
  /// The next bytes of the peer's messages.
  std::vector<std::byte> control;
  /// Frames that are complete in their slots and visible to the device, in credit order.
  std::vector<protocol::FrameHeader> arrived;
  /// Credits whose frames the link has finished reading.
  std::vector<std::uint64_t> written;
  /// Set by a link whose frames travel apart from its messages, if no byte of one came since the last poll.
  bool frames_quiet = false;
};

struct LinkStatus {
  std::string transport;
  std::string data_path = "host";
  std::uint64_t staged_bytes = 0;
  /// How long frames were in transit, where this end can tell.
  double busy_s = 0;
};

/// One connection. It moves bytes and knows none of the protocol's rules.
///
/// One poller thread calls everything but attach(), and none of those calls blocks. Destroying the link
/// fences it: afterwards the peer cannot write to the ring.
class Link {
 public:
  virtual ~Link() = default;

  /// Takes on the ring that frames leave from or land in, whose contents it may overwrite. This can be
  /// slow, so it runs on another thread while the poller keeps heartbeats going; it returns before the
  /// first open_slot() or write_frame(). After NoDirectPath it may be called again with a pinned ring.
  virtual void attach(const Ring& ring, const LinkSetup& setup) = 0;

  virtual void send_control(std::span<const std::byte> bytes) = 0;
  /// Readies the credit's slot for a frame, and says where the sender must write.
  virtual protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) = 0;
  virtual void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                           std::uint32_t source_slot) = 0;

  /// Adds to `events` and says whether anything moved. If it throws, what it added is still good.
  virtual bool poll(LinkEvents& events) = 0;
  /// Says what must wake the poller, which is about to sleep.
  virtual void plan_sleep(SleepPlan& plan) = 0;

  virtual LinkStatus status() const = 0;
};

}  // namespace framewire
