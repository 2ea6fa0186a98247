#pragma once

#include "pipeline/base/core/process_scope.h"
#include "stages/packets/assembly.h"
#include "stages/packets/senders.h"

namespace framewire::packets {

using ProtocolMaker = std::function<std::unique_ptr<Protocol>()>;

/// What a source on sockets and one on a capture share.
class PacketSource : public Assembler {
 public:
  void describe(StepReport& report) const final;

 protected:
  PacketSource(StepConfig own_config, StreamInfo own_stream, const StepContext& own_context);

  virtual std::optional<std::uint32_t> await_slot(Intake& intake) = 0;
  void begin_stream(Assembly& assembly, Intake& intake);
  Senders senders() const;
  void post_status();
  void log_losses() const;

  StepConfig config;
  StreamInfo stream;
  StepContext context;
  Counts counts;
  std::string transport;
  StepReport::Peer peer;
  TimePoint next_post;

 private:
  std::optional<BandFiller> filler_;
};

std::unique_ptr<Assembler> make_socket_source(const StepConfig& config, StreamInfo stream,
                                              ProtocolMaker protocol, const StepContext& context);
std::unique_ptr<Assembler> make_capture_source(const StepConfig& config, StreamInfo stream,
                                               std::unique_ptr<Protocol> protocol,
                                               const StepContext& context);

}  // namespace framewire::packets
