#pragma once

#include <string>
#include <utility>

#include "framewire/stream.h"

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

/// A sink's hold on a frame: it is one of the readers of its buffer, and has a say in its fate. It gives each
/// up exactly once, even when it is dropped by an exception. Any thread may use it.
class FrameRef {
 public:
  /// Which frame, and which of its readers.
  struct Reader {
    std::uint32_t lane = 0;
    std::uint32_t tap = 0;
  };

  class Owner {
   public:
    virtual ~Owner() = default;
    /// Without a `fate`, that was given before.
    virtual void on_sink_done(Reader reader, std::optional<Fate> fate, std::string reason,
                              bool still_reads) noexcept = 0;
  };

  FrameRef() = default;
  /// `stamp` lasts as long as `data` does.
  FrameRef(const FrameStamp& stamp, const std::byte* data, std::uint32_t slot, Owner& owner, Reader reader)
      : stamp_{stamp.id, stamp.time_ns, {}, stamp.bytes},
        with_fields_(stamp.fields.empty() ? nullptr : &stamp),
        data_(data),
        slot_(slot),
        owner_(&owner),
        reader_(reader) {}
  FrameRef(FrameRef&& other) noexcept { *this = std::move(other); }
  FrameRef& operator=(FrameRef&& other) noexcept {
    settle(Fate::failed);
    stamp_ = std::move(other.stamp_);
    with_fields_ = other.with_fields_;
    data_ = other.data_;
    slot_ = other.slot_;
    decided_ = other.decided_;
    owner_ = std::exchange(other.owner_, nullptr);
    reader_ = other.reader_;
    return *this;
  }
  ~FrameRef() { settle(Fate::failed); }

  const FrameStamp& stamp() const { return with_fields_ != nullptr ? *with_fields_ : stamp_; }
  const std::byte* data() const { return data_; }
  /// Its place in the ring that the sink was given.
  std::uint32_t slot() const { return slot_; }

  /// Neither the stamp nor the frame's memory may be read afterwards.
  void settle(Fate fate, std::string reason = {}) noexcept {
    if (Owner* owner = std::exchange(owner_, nullptr))
      owner->on_sink_done(reader_, decided_ ? std::nullopt : std::optional(fate), std::move(reason), false);
  }

  /// Gives the frame its fate now, and keeps its memory until settle(), whose fate then means nothing.
  void decide(Fate fate, std::string reason = {}) noexcept {
    if (owner_ != nullptr && !std::exchange(decided_, true))
      owner_->on_sink_done(reader_, fate, std::move(reason), true);
  }
  void complete() noexcept { decide(Fate::completed); }

 private:
  /// A copy, which spares the sink's thread a cache miss. One with fields would need an allocation.
  FrameStamp stamp_;
  const FrameStamp* with_fields_ = nullptr;
  const std::byte* data_ = nullptr;
  std::uint32_t slot_ = 0;
  bool decided_ = false;
  Owner* owner_ = nullptr;
  Reader reader_;
};

}  // namespace framewire
