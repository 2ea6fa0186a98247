// What holds a stream's rate back, as far as one node can tell.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/engine/status/outline.h"

namespace framewire {

struct Report;

/// A step over some stretch of time.
struct StepPace {
  double frames_per_s = 0;
  /// The shares of that time that make up its `busy_s` and its `credit_wait_s`.
  double load = 0;
  double credit_wait = 0;
  bool is_link = false;
  /// Of its `bytes`, so a compressed frame counts as it is.
  double gbit_s = 0;
  /// The share that makes up its `codec_s`.
  double codec_load = 0;
};

using StepPaces = std::map<std::string, StepPace>;

struct Limit {
  /// With `source`, this node could take more.
  enum class Cause : std::uint8_t { step, link, receiver, slots, source };

  /// One, or several that are timed together.
  std::vector<std::string> steps;
  Cause cause = Cause::source;
  std::string reason;
  /// If a recording is the limit, and more writers could lift it: how many would do.
  std::optional<unsigned> writers{};

  bool is_saturated() const { return cause != Cause::source; }
};

/// Such as "limited by correct+bin: busy 97% of the time on the CPU".
std::string to_string(const Limit& limit);

/// The frames that a sender or a camera gave up for lack of room, out of a ledger's drops.
std::uint64_t frames_shed(const std::map<std::string, std::uint64_t>& dropped);

/// `outline` is not empty. `shed_per_s` is of such frames.
Limit find_limit(const Outline& outline, const StepPaces& paces, double shed_per_s);
/// Over a whole stream, unless it failed or had no frames.
std::optional<Limit> find_limit(const Outline& outline, const Report& report);

}  // namespace framewire
