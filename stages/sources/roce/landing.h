#pragma once

#include <map>

#include "framewire/step.h"
#include "pipeline/transport/link/rdma/bare_queue_pair.h"
#include "pipeline/transport/link/rdma/ring_registration.h"
#include "stages/sources/roce/notice.h"

namespace framewire::roce {

/// The ring that the sender fills, and the queue pair through which it does. Once this is destroyed, the
/// sender can write nothing.
class Landing {
 public:
  /// With `frames` on the GPU, the ring is there too if the NIC can reach it, and else pinned.
  Landing(const StepConfig& config, const Layout& layout, const StepContext& context, Memory frames);
  Landing(const Landing&) = delete;
  Landing& operator=(const Landing&) = delete;
  ~Landing() { queue_pair_.close(); }

  /// Returns false if the peer cannot be found yet. The ring exists once it has returned true.
  bool connect();
  /// Adds a notice for each frame that has come. When it returns, there was a moment with no more to take.
  void collect(std::vector<Notice>& notices);
  /// The oldest notice's slot may be filled again.
  void release() { ++released_; }
  void post_receives();
  int prepare_to_sleep() { return queue_pair_.prepare_to_sleep(); }

  std::byte* slot_of(std::int64_t turn) const {
    return ring_.buffer().data() + static_cast<std::size_t>(turn % layout_.slots) * layout_.stride;
  }
  void make_visible() { registration_->make_visible(); }

  /// Why no more frames can come, or empty.
  const std::string& error() const { return error_; }
  const Sequence& sequence() const { return sequence_; }
  bool is_staged() const { return ring_.memory() != frames_ && frames_ == Memory::gpu; }
  std::string data_path() const { return is_staged() ? "staged" : registration_->data_path(); }
  /// What the sender must be told.
  std::map<std::string, std::uint64_t> target() const;

 private:
  void register_ring();
  std::optional<Notice> take(const ibv_wc& completion);
  std::optional<Notice> take_message(const ibv_wc& completion);
  ibv_sge place_of_message(std::uint64_t number) const;
  std::uint64_t most_posted() const;

  const StepConfig& config_;
  const Layout& layout_;
  const StepContext& context_;
  Memory frames_;
  rdma::BareQueuePair::Peer peer_;
  Sequence sequence_;
  Ring ring_;
  rdma::BareQueuePair queue_pair_;
  std::optional<rdma::RingRegistration> registration_;
  // Receives, and notices, since the start.
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t released_ = 0;
  std::optional<std::uint64_t> count_of_frame_;
  std::string error_;
};

}  // namespace framewire::roce
