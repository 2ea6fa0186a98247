#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "pipeline/frame/stream_info.h"

namespace framewire {

/// In rising order of precedence, where a frame's branches differ.
enum class Fate : std::uint8_t {
  completed,
  /// Given up on purpose, for a reason.
  dropped,
  /// It went to a peer that never answered, so it stays in flight in the ledger.
  unknown,
  failed,
};

/// A sink's hold on a frame. It keeps the frame's memory, and settles with the engine exactly once.
class FrameRef {
 public:
  /// What a sink gives up: its say in the frame's fate, the frame's memory, or both.
  enum class Part : std::uint8_t { account = 1, memory = 2, both = 3 };

  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void release(std::uint32_t lane, std::uint32_t tap, Part part, Fate fate,
                         std::string reason) noexcept = 0;
  };

  struct Ticket {
    Owner* owner = nullptr;
    std::uint32_t lane = 0;
    std::uint32_t tap = 0;
    Part held = Part::both;
  };

  FrameRef() = default;
  FrameRef(FrameStamp stamp, const std::byte* data, std::uint32_t slot, Ticket ticket)
      : stamp_(stamp), data_(data), slot_(slot), ticket_(ticket) {}
  FrameRef(FrameRef&& other) noexcept { *this = std::move(other); }
  FrameRef& operator=(FrameRef&& other) noexcept {
    settle(Fate::failed);
    stamp_ = other.stamp_;
    data_ = other.data_;
    slot_ = other.slot_;
    ticket_ = std::exchange(other.ticket_, {});
    return *this;
  }
  ~FrameRef() { settle(Fate::failed); }

  const FrameStamp& stamp() const { return stamp_; }
  const std::byte* data() const { return data_; }
  /// Its place in the ring that the sink was given.
  std::uint32_t slot() const { return slot_; }

  /// Any thread may call this. The frame's memory must not be read afterwards.
  void settle(Fate fate, std::string reason = {}) noexcept {
    if (Owner* owner = std::exchange(ticket_.owner, nullptr))
      owner->release(ticket_.lane, ticket_.tap, ticket_.held, fate, std::move(reason));
  }

  /// Gives the frame its fate now, and keeps its memory until settle(), whose fate then means nothing.
  void decide(Fate fate, std::string reason = {}) noexcept {
    if (ticket_.owner != nullptr && std::exchange(ticket_.held, Part::memory) == Part::both)
      ticket_.owner->release(ticket_.lane, ticket_.tap, Part::account, fate, std::move(reason));
  }
  void complete() noexcept { decide(Fate::completed); }

 private:
  FrameStamp stamp_;
  const std::byte* data_ = nullptr;
  std::uint32_t slot_ = 0;
  Ticket ticket_;
};

}  // namespace framewire
