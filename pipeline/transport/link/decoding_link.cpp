#include "pipeline/transport/link/decoding_link.h"

#include <deque>

namespace framewire {
namespace {

class DecodingLink final : public Link {
 public:
  using Decode = std::function<void(std::uint32_t, std::span<std::byte>)>;

  DecodingLink(std::unique_ptr<Link> inner, std::size_t array_bytes, std::function<bool()> wants_arrays,
               Decode decode)
      : array_bytes_(array_bytes),
        wants_arrays_(std::move(wants_arrays)),
        decode_(std::move(decode)),
        inner_(std::move(inner)) {}

  void attach(const Ring& ring, const LinkSetup& setup) override {
    if (!wants_arrays_()) return inner_->attach(ring, setup);
    arrays_ = setup.device.allocate_ring(array_bytes_, ring.slots(), ring.memory(), /*shareable=*/true);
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
    decode_(next.slot, {arrays_.slot(next.slot), array_bytes_});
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

  std::size_t array_bytes_;
  std::function<bool()> wants_arrays_;
  Decode decode_;
  Ring arrays_;  // outlives the link that reads it
  std::unique_ptr<Link> inner_;
  std::deque<Write> waiting_;
};

}  // namespace

std::unique_ptr<Link> with_decoding(
    std::unique_ptr<Link> link, std::size_t array_bytes, std::function<bool()> wants_arrays,
    std::function<void(std::uint32_t slot, std::span<std::byte> array)> decode) {
  return std::make_unique<DecodingLink>(std::move(link), array_bytes, std::move(wants_arrays),
                                        std::move(decode));
}

}  // namespace framewire
