#pragma once

#include "pipeline/transport/link/rdma/handles.h"
#include "pipeline/transport/link/rdma/host_region.h"

namespace framewire::rdma {

/// A queue pair connected to itself, through which the NIC copies within this host. After a failure it
/// is of no more use.
class Loopback {
 public:
  /// Uses the port, address, partition and protection domain of `connected`, which is ready to receive.
  Loopback(ibv_qp* connected, std::size_t scratch_bytes);

  std::byte* scratch() const { return scratch_.buffer.data(); }

  // Each waits for its completion, and throws a RunError if that is an error or does not come.
  void write_to(const ibv_mr& region, std::uint64_t address, std::size_t bytes);
  /// As a sender's NIC reads a frame: the local side of an RDMA WRITE.
  void write_from(const ibv_mr& region, std::uint64_t address, std::size_t bytes);
  void read_from(const ibv_mr& region, std::uint64_t address, std::size_t bytes);

 private:
  void connect(ibv_qp* connected);
  void transfer(const char* operation, ibv_wr_opcode opcode, ibv_sge local, std::uint64_t remote,
                std::uint32_t key);
  void transfer_piece(const char* operation, ibv_wr_opcode opcode, ibv_sge local, std::uint64_t remote,
                      std::uint32_t key);

  std::uint32_t largest_message_;
  HostRegion scratch_;
  CompletionQueue completions_;
  QueuePair queue_pair_;
};

}  // namespace framewire::rdma
