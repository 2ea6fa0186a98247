#include "apps/judge/tapped_link.h"

#include "pipeline/transport/link/rdma/send_queue.h"

namespace framewire::judge {

protocol::SlotAddress TappedLink::open_slot(std::uint64_t epoch, const protocol::Credit& credit) {
  const protocol::SlotAddress address = inner_->open_slot(epoch, credit);
  if (address.header != 0) header_addresses_[credit.number] = address.header;
  ++credits_issued_;
  return address;
}

bool TappedLink::poll(LinkEvents& events) {
  const std::size_t bytes_before = events.control.size();
  const std::size_t frames_before = events.arrived.size();
  bool moved = false;
  std::exception_ptr error;
  try {
    moved = inner_->poll(events);
  } catch (const LinkLost&) {
    is_lost_ = true;
    error = std::current_exception();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  copy(std::span(events.control).subspan(bytes_before), std::span(events.arrived).subspan(frames_before));
  if (error) std::rethrow_exception(error);
  return moved;
}

void TappedLink::copy(std::span<const std::byte> control, std::span<const protocol::FrameHeader> arrived) {
  for (const protocol::FrameHeader& header : arrived) {
    Frame& frame = heard_.frames.emplace_back(Frame{header});
    if (const auto address = header_addresses_.extract(header.credit)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a credit's addresses are those of this process
      const auto* written = reinterpret_cast<const rdma::WireHeader*>(address.mapped());
      frame.sets_reserved = written->reserved != rdma::WireHeader{}.reserved;
    }
  }
  if (!decoder_) return;
  try {
    decoder_->feed(control);
    while (auto message = decoder_->next()) heard_.messages.push_back(std::move(*message));
  } catch (const protocol::Violation&) {
    // The receiver's own decoder meets the same bytes, and says so.
    decoder_.reset();
  }
}

}  // namespace framewire::judge
