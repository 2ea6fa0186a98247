// The library: send frames from a program, receive them in one, or run a config. See docs/library.md.
//
// A wrong config or argument throws an InputError, and a stream that fails throws a RunError.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framewire/attributes.h"
#include "framewire/error.h"
#include "framewire/format.h"
#include "framewire/log.h"
#include "framewire/stream.h"
#include "framewire/table.h"

namespace framewire {

class Inlet;
class LentRing;
class Outlet;
class Session;

using Timeout = std::chrono::nanoseconds;

/// Values as `--set` takes them, by `STEP.KEY`, or by `KEY` for one at the top of a config.
using Keys = std::map<std::string, std::string>;

struct Config {
  static Config file(std::filesystem::path path, Keys keys = {}) {
    return {std::move(path), std::nullopt, std::move(keys)};
  }
  static Config text(std::string yaml, Keys keys = {}) {
    return {"config", std::move(yaml), std::move(keys)};
  }

  std::filesystem::path path;
  std::optional<std::string> yaml;
  Keys keys;
};

/// What became of a stream.
struct Summary {
  /// "ok", "interrupted" or "failed".
  std::string status;
  std::uint64_t offered = 0;
  std::uint64_t completed = 0;
  std::uint64_t dropped = 0;
  std::uint64_t in_flight = 0;
  /// The whole report, as `--report` writes it.
  std::string json;
};

/// One stream through a config, on threads of its own. Any thread may call any member.
class Run {
 public:
  /// Returns once the source is ready, which for `receive` means that it listens.
  explicit Run(const Config& config, std::optional<Timeout> duration = std::nullopt);
  Run(Run&&) noexcept;
  Run& operator=(Run&&) noexcept;
  /// Interrupts a stream that still runs, and aborts one that has not drained in 10 seconds. If an exception
  /// is under way, it aborts a receiver's stream at once, and breaks off any other.
  virtual ~Run();

  /// Ends the stream as SIGINT does the command's: the frames under way are finished.
  void interrupt();
  /// The same, but its recordings do not count as finished, and replace nothing.
  void break_off(const std::string& reason);
  /// Gives those up too, and fails the stream.
  void abort(const std::string& reason);
  /// Changes live keys, given as `STEP.KEY`, between two frames. The future gives the lowest frame ID that
  /// they hold for, once the stream has begun. Or it throws an InputError, and then none has changed.
  std::future<std::uint64_t> change(const Keys& keys);

  /// Whether the stream has ended by then.
  bool wait_for(Timeout timeout) const;
  /// These two wait for the end. The first throws if the stream failed.
  Summary finish() const;
  Summary summary() const;

 protected:
  explicit Run(std::unique_ptr<Session> session);
  Session& session() const;

 private:
  std::unique_ptr<Session> session_;
};

inline Summary run(const Config& config) { return Run(config).finish(); }

/// A place in a ring, lent to the program with no copy. Its memory stays valid for as long as this lives.
class Loan {
 public:
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  const FrameFormat& format() const;
  /// What each frame has, beside its ID and time.
  const std::vector<Field>& fields() const;
  const std::string& stream_name() const;
  const TextMap& metadata() const;
  /// What is known of the stream, such as its axes and which pixels are invalid. docs/protocol.md lists them.
  const TextMap& attributes() const;
  bool on_gpu() const;
  /// The GPU that the node uses, or -1.
  int gpu_index() const;
  /// A cudaStream_t on that GPU, or null. Work queued there is finished before the slot is used again.
  void* stream();
  /// Gives a cudaStream_t of the program's own the same promise. It must live until the loan ends.
  void used_on(void* stream);

 protected:
  Loan(std::shared_ptr<const LentRing> ring, std::uint32_t slot) : ring_(std::move(ring)), slot_(slot) {}
  Loan(Loan&& other) noexcept { *this = std::move(other); }
  Loan& operator=(Loan&& other) noexcept;
  ~Loan() = default;

  const LentRing& ring() const;
  /// Throws if the loan has ended.
  std::byte* memory() const;
  std::byte* memory_of(std::size_t element_bytes) const;
  std::size_t place_of_field(std::string_view name) const;

  std::shared_ptr<const LentRing> ring_;
  /// Empty once the loan has ended.
  std::optional<std::uint32_t> slot_;
  std::vector<void*> streams_;
};

/// Memory that the link has registered, to fill and publish. If it is dropped, it goes back unused.
class Slot : public Loan {
 public:
  Slot(Slot&&) noexcept = default;
  Slot& operator=(Slot&& other) noexcept;
  ~Slot() { give_back(); }

  std::byte* data() const { return memory(); }
  /// Throws unless a T is as large as an element.
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(memory_of(sizeof(T))), format().elements()};
  }
  /// Copies a whole frame in: from the host, or if the node uses a GPU from that too.
  void fill_from(const void* source, std::size_t bytes);
  /// Each of fields() must be set before publish().
  void set_field(std::string_view name, Number value);
  /// Makes it the stream's next frame, captured at `time_ns` (UTC) or else now, and ends the loan.
  void publish(std::optional<std::int64_t> time_ns = std::nullopt);

 private:
  friend class Sender;
  Slot(std::shared_ptr<Inlet> inlet, std::uint32_t slot);
  void give_back() noexcept;

  std::shared_ptr<Inlet> inlet_;
  std::vector<std::optional<Number>> field_values_;
};

/// A frame that has arrived, and is complete. It keeps its slot until it is released or dropped.
class Frame : public Loan {
 public:
  Frame(Frame&&) noexcept = default;
  Frame& operator=(Frame&& other) noexcept;
  ~Frame() { release(); }

  std::uint64_t id() const { return stamp_.id; }
  /// When it was captured, in UTC.
  std::int64_t time_ns() const { return stamp_.time_ns; }
  /// A bit for each sender whose band of rows was filled in.
  std::uint32_t missing_bands() const { return missing_bands_of(fields(), stamp_); }
  /// Throws unless it is one of fields().
  Number field(std::string_view name) const { return stamp_.fields[place_of_field(name)]; }
  const FrameStamp& stamp() const { return stamp_; }

  /// Throws unless format() is that of a table.
  TableView table() const;
  const std::byte* data() const { return memory(); }
  /// Throws unless a T is as large as an element.
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(memory_of(sizeof(T))), format().elements()};
  }
  void release() noexcept;
  /// Its release will not complete it; only asking for the next frame, or closing the receiver, will. So it
  /// is with a frame that is released while an exception is under way.
  void mark_unfinished() noexcept;

 private:
  friend class Receiver;
  Frame(std::shared_ptr<Outlet> outlet, std::uint32_t slot);

  std::shared_ptr<Outlet> outlet_;
  FrameStamp stamp_;
};

class Sender : public Run {
 public:
  /// Connects to `address`. A key needs no step's name: it is `from_program`'s, `send`'s or the top's.
  Sender(const std::string& address, const FrameFormat& format, const Keys& keys = {});
  /// For a config whose source is `from_program`.
  explicit Sender(const Config& config);

  const FrameFormat& format() const { return format_; }
  /// Waits for a free slot, and at first for the receiver. Throws if the stream has ended.
  Slot acquire();
  std::optional<Slot> acquire_within(Timeout timeout);
  /// Whether the program has been waiting for a while, and holds every slot itself.
  bool stalled() const;
  /// Enters frames that the sensor has lost in both ends' ledgers, and passes over their IDs.
  void skip(std::uint64_t frames, const std::string& reason = "sensor_lost");
  /// No more frames will come.
  void end();
  /// end(), and finish(): on return the receiver has confirmed every frame.
  Summary close();

 private:
  FrameFormat format_;
};

class Receiver : public Run {
 public:
  /// Listens at `address`. A key needs no step's name: it is `receive`'s or the top's.
  explicit Receiver(const std::string& address, const Keys& keys = {});
  /// For a config with one `to_program` step.
  explicit Receiver(const Config& config);

  /// Waits for the next frame. Returns nothing at the stream's end, or throws if it failed.
  std::optional<Frame> next();
  /// Returns nothing if the time has passed, or ended().
  std::optional<Frame> next_within(Timeout timeout);
  bool ended() const;
  /// Whether the program has been waiting for a while, and holds every frame that it can.
  bool stalled() const;
  /// Takes no more frames, and stops a sender that has more. Frames in hand stay as they are.
  void end();
  /// end(), and finish().
  Summary close();
};

}  // namespace framewire
