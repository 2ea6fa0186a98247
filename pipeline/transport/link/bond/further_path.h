#pragma once

#include "pipeline/transport/link/attacher.h"
#include "pipeline/transport/link/bond/path_load.h"
#include "pipeline/transport/link/link.h"
#include "pipeline/transport/protocol/codec.h"
#include "pipeline/transport/protocol/liveness.h"

namespace framewire {

/// What is known of a path, for whoever chooses and reports them.
struct PathRecord {
  enum class State : std::uint8_t { down, joining, up };

  std::string name;
  State state = State::down;
  std::uint64_t frames = 0;
  /// Why it last went down, if by a fault of its own.
  std::string failure{};
};

/// A link that carries some of a connection's frames, beside the one that carries its messages. Its own
/// messages say only that it lives, where its slots are, and which frames have landed.
class FurtherPath {
 public:
  struct Joining {
    std::unique_ptr<Link> link;
    /// With whatever has come on it.
    protocol::Decoder decoder;
    std::uint64_t epoch = 0;
    std::uint32_t peer_timeout_ms = 0;
    std::shared_ptr<PathRecord> record;
  };

  /// Takes on `ring` on another thread, which wakes `waker` when that is over.
  FurtherPath(Joining joining, LinkRole role, Duration timeout, const Ring& ring, LinkSetup setup,
              Waker& waker);
  FurtherPath(const FurtherPath&) = delete;
  FurtherPath& operator=(const FurtherPath&) = delete;
  ~FurtherPath();

  /// Replaces `events`, and adds the credits that the peer says have landed. Throws if the path has failed.
  bool poll(LinkEvents& events, std::vector<std::uint64_t>& landed, TimePoint now);
  void plan_sleep(SleepPlan& plan);
  /// True once, when the link has become able to carry frames.
  bool take_attached();
  bool attached() const { return attached_; }

  /// For the receiver. Each slot's address is told once, as it never changes.
  void open_slot(protocol::Credit credit);
  /// Call before those credits go out on the first path, since the link may have to ready their slots.
  void announce_slots();
  void say(protocol::Body body);
  /// For a frame that came by this path.
  void say_landed(std::uint64_t credit);
  /// The highest of those.
  std::optional<std::uint64_t> last_landed() const { return last_landed_; }

  /// For the sender: `credit` with this path's address, if it is open here.
  std::optional<protocol::Credit> translate(protocol::Credit credit) const;
  void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                   std::uint32_t source_slot);
  /// Whether a frame has yet to land, or to be reported as written.
  bool has_frames_under_way() const { return unwritten_ > 0 || !load_.is_idle(); }

  Link& link() const { return *link_; }
  PathRecord& record() { return *record_; }
  PathLoad& load() { return load_; }

 private:
  void take(const protocol::Message& message, std::vector<std::uint64_t>& landed);
  void take_addresses(const protocol::Credits& credits);

  LinkRole role_;
  std::uint64_t epoch_;
  std::shared_ptr<PathRecord> record_;
  std::unique_ptr<Link> link_;
  protocol::Decoder decoder_;
  protocol::Liveness liveness_;
  std::vector<std::byte> encoded_;
  PathLoad load_;
  std::size_t unwritten_ = 0;
  std::optional<std::uint64_t> last_landed_;
  /// By slot: its first credit on this path. All later ones are open here too.
  std::vector<std::optional<protocol::Credit>> slots_;
  std::vector<protocol::Credit> untold_;

  bool attached_ = false;
  Attacher attacher_;
};

}  // namespace framewire
