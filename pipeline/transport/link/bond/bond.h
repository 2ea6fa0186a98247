#pragma once

#include <list>

#include "pipeline/transport/link/bond/further_path.h"

namespace framewire {

/// Several links to one peer, as one. The first carries the messages. Each credit is open on all of them, the
/// sender deals whole frames, and the receiver puts them back in credit order.
///
/// If a path is lost with frames on it, so is the whole connection, and the stream resumes over the others as
/// after any loss. So no slot is ever open on one path while a write to it may still come by another.
class Bond final : public Link {
 public:
  /// `step` is for the log. `waker` is the poller's.
  Bond(std::unique_ptr<Link> first, std::shared_ptr<PathRecord> record, const LinkOptions& options,
       std::string step, Waker& waker);
  ~Bond() override;

  /// Its paths have one transport, since checksums are taken in the way that suits it.
  bool can_take(const Link& path) const {
    return path.status().transport == transport_ && further_.size() < kMaxPeers;
  }
  /// Once attach() is over.
  void join(FurtherPath::Joining joining);
  /// The connection is at its end, so a path that closes is no news.
  void expect_parting() { parting_ = true; }

  void attach(const Ring& ring, const LinkSetup& setup) override;
  ChecksumTerms use_checksums(ChecksumKind kind, bool in_place) override;
  void send_control(std::span<const std::byte> bytes) override;
  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override;
  void close_slot(std::uint64_t credit) override;
  void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override;
  bool poll(LinkEvents& events) override;
  void plan_sleep(SleepPlan& plan) override;
  LinkStatus status() const override;

 private:
  struct Expected {
    std::uint64_t credit = 0;
    std::optional<protocol::FrameHeader> frame{};
  };
  struct Checksums {
    ChecksumKind kind;
    bool in_place;
  };

  bool poll_first(LinkEvents& events);
  bool poll_further(FurtherPath& path, LinkEvents& events, TimePoint now);
  void on_attached(FurtherPath& path);
  void use_checksums_on(FurtherPath& path);
  void give_up(std::list<FurtherPath>::iterator path, const std::string& why);
  /// Takes the frames of `polled_`, which came by `link`. Returns the newest credit that has landed there.
  std::optional<std::uint64_t> take_arrivals(const Link& link, PathRecord& record);
  void close_on_others(std::uint64_t credit, const Link* except);
  void hand_on(LinkEvents& events);

  const LinkRole role_;
  const Duration timeout_;
  const std::string step_;
  Waker& waker_;
  std::unique_ptr<Link> first_;
  const std::string transport_;
  std::shared_ptr<PathRecord> first_record_;
  PathLoad first_load_;
  std::list<FurtherPath> further_;
  /// Of the paths that are gone.
  std::uint64_t past_staged_bytes_ = 0;

  bool parting_ = false;
  const Ring* ring_ = nullptr;
  std::optional<LinkSetup> setup_;
  std::optional<Checksums> checksums_;
  ChecksumTerms terms_;

  /// The receiver's open credits, in order.
  std::deque<Expected> expected_;
  // Kept, so that a frame costs no malloc.
  LinkEvents polled_;
  std::vector<std::uint64_t> landed_;
  std::vector<PathLoad*> candidates_;
};

}  // namespace framewire
