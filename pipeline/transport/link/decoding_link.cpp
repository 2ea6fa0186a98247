#include "pipeline/transport/link/decoding_link.h"

#include <deque>

namespace framewire {
namespace {

class DecodingLink final : public Link {
 public:
  DecodingLink(std::unique_ptr<Link> inner, Decoding decoding)
      : decoding_(std::move(decoding)), inner_(std::move(inner)) {}

  void attach(const Ring& ring, const LinkSetup& setup) override {
    if (!decoding_.wanted()) return inner_->attach(ring, setup);
    ring_ = &ring;
    if (ring.memory() == Memory::gpu) {
      fetched_ = setup.device.allocate(ring.frame_bytes(), Memory::pinned, /*shareable=*/false);
      fetching_ = setup.device.make_stream();
    }
    arrays_ =
        setup.device.allocate_ring(decoding_.array_bytes, ring.slots(), Memory::host, /*shareable=*/true);
    inner_->attach(arrays_, setup);
  }

  void send_control(std::span<const std::byte> bytes) override { inner_->send_control(bytes); }

  protocol::SlotAddress open_slot(std::uint64_t epoch, const protocol::Credit& credit) override {
    return inner_->open_slot(epoch, credit);
  }

  void close_slot(std::uint64_t credit) override { inner_->close_slot(credit); }

  void write_frame(const protocol::Credit& credit, const protocol::FrameHeader& header,
                   std::uint32_t source_slot) override {
    if (arrays_.slots() == 0) return inner_->write_frame(credit, header, source_slot);
    waiting_.push_back({credit, header, source_slot});
  }

  bool poll(LinkEvents& events) override {
    const bool moved = inner_->poll(events);
    if (waiting_.empty()) return moved;
    // One at a time, as the poller has other duties between frames.
    const Write next = waiting_.front();
    waiting_.pop_front();
    decoding_.decode(next.header.id, chunk_on_host(next.slot),
                     {arrays_.slot(next.slot), decoding_.array_bytes});
    inner_->write_frame(next.credit, next.header, next.slot);
    return true;
  }

  void plan_sleep(SleepPlan& plan) override {
    waiting_.empty() ? inner_->plan_sleep(plan) : plan.stay_awake();
  }

  LinkStatus status() const override { return inner_->status(); }

 private:
  struct Write {
    protocol::Credit credit;
    protocol::FrameHeader header;
    std::uint32_t slot;
  };

  std::span<const std::byte> chunk_on_host(std::uint32_t slot) {
    const std::size_t bytes = decoding_.chunk_bytes(slot);
    if (!fetching_) return {ring_->slot(slot), bytes};
    // Waiting for it costs little beside the decoding.
    fetching_->copy(fetched_.data(), ring_->slot(slot), bytes);
    fetching_->synchronize();
    return {fetched_.data(), bytes};
  }

  Decoding decoding_;
  const Ring* ring_ = nullptr;
  Buffer fetched_;
  std::unique_ptr<Stream> fetching_;
  Ring arrays_;  // outlives the link that reads it
  std::unique_ptr<Link> inner_;
  std::deque<Write> waiting_;
};

}  // namespace

std::unique_ptr<Link> with_decoding(std::unique_ptr<Link> link, Decoding decoding) {
  return std::make_unique<DecodingLink>(std::move(link), std::move(decoding));
}

}  // namespace framewire
