// A frame's whole exchange (credit, write, acknowledgement) through both machines and the codec.
#include <benchmark/benchmark.h>

#include "pipeline/transport/protocol/codec.h"
#include "pipeline/transport/protocol/collector.h"
#include "pipeline/transport/protocol/distributor.h"

namespace framewire::protocol {
namespace {

class Wire {
 public:
  void carry(Machine& from, Machine& to) {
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
  Distributor distributor(stream,
                          {.window = batch, .source_slots = batch, .timeout = std::chrono::seconds(5)});
  SenderMachine& sender = distributor.connect(0, 1, {});
  const auto collector = make_frame_collector(std::chrono::seconds(5));
  ReceiverMachine& receiver = collector->connect(0, std::get<Hello>(sender.outbox().front().body), 1, {});
  sender.outbox().clear();
  collector->start(batch, 0, {});
  collector->on_attached(0);
  distributor.on_attached(0);
  Wire wire;
  std::uint64_t id = 0;
  while (state.KeepRunningBatch(batch)) {
    collector->advance({});
    wire.carry(receiver, sender);
    for (std::uint32_t slot = 0; slot < batch; ++slot) distributor.offer({id++, 0}, slot);
    distributor.advance({});
    wire.carry(sender, receiver);
    for (const auto& write : sender.writes()) {
      receiver.on_frame(write.header, true, {});
      sender.on_written(write.header.credit);
    }
    collector->advance({});
    for (const auto& arrival : collector->actions().arrivals) {
      collector->on_slot_free(arrival.slot);
      collector->on_frame_done(arrival.frame.id, {}, {});
    }
    sender.writes().clear();
    distributor.settlements().clear();
    collector->actions().arrivals.clear();
  }
  state.SetItemsProcessed(state.iterations());
  state.counters["message_bytes_per_frame"] =
      static_cast<double>(wire.carried) / static_cast<double>(state.iterations());
}
BENCHMARK(protocol_per_frame)->Arg(1)->Arg(64);

}  // namespace
}  // namespace framewire::protocol
