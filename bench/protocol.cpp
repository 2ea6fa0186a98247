// A frame's whole exchange (credit, write, acknowledgement) through both machines and the codec.
#include <benchmark/benchmark.h>

#include "pipeline/protocol/codec.h"
#include "pipeline/protocol/receiver_machine.h"
#include "pipeline/protocol/sender_machine.h"

namespace framewire::protocol {
namespace {

class Wire {
 public:
  void carry(Machine& from, Machine& to) {
    from.advance({});
    bytes_.clear();
    for (const Message& message : from.outbox()) encode(message, bytes_);
    from.outbox().clear();
    carried += bytes_.size();
    decoder_.feed(bytes_);
    while (const auto message = decoder_.next()) to.on_message(*message, {});
  }

  std::size_t carried = 0;

 private:
  std::vector<std::byte> bytes_;
  Decoder decoder_;
};

/// By how many frames share a turn of the pollers.
void protocol_per_frame(benchmark::State& state) {
  const auto batch = static_cast<std::uint32_t>(state.range(0));
  StreamInfo stream;
  stream.format = {{4096, 4096}, DType::u16};
  SenderMachine sender(stream, batch, 1, std::chrono::seconds(5), {});
  ReceiverMachine receiver(std::chrono::seconds(5), {});
  Wire wire;
  wire.carry(sender, receiver);
  receiver.accept(batch);
  std::uint64_t id = 0;
  while (state.KeepRunningBatch(batch)) {
    wire.carry(receiver, sender);
    for (std::uint32_t slot = 0; slot < batch; ++slot) sender.offer({id++, 0}, slot);
    wire.carry(sender, receiver);
    for (const auto& write : sender.actions().writes) {
      receiver.on_frame(write.header, {});
      sender.on_written(write.header.credit);
    }
    for (const auto& arrival : receiver.actions().arrivals) {
      receiver.on_slot_free(arrival.slot);
      receiver.on_frame_done(arrival.frame.id);
    }
    sender.actions().writes.clear();
    sender.actions().delivered_slots.clear();
    receiver.actions().arrivals.clear();
  }
  state.SetItemsProcessed(state.iterations());
  state.counters["message_bytes_per_frame"] =
      static_cast<double>(wire.carried) / static_cast<double>(state.iterations());
}
BENCHMARK(protocol_per_frame)->Arg(1)->Arg(64);

}  // namespace
}  // namespace framewire::protocol
