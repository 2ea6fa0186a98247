// A random pipeline, and what each of its steps must be given, worked out with no engine.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

namespace framewire::scheduling {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}
  std::size_t below(std::size_t count) { return random_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

 private:
  std::mt19937 random_;
};

/// A frame is one number. Each depends on all that went into it, so a stale or early read shows.
inline std::uint64_t mix(std::uint64_t first, std::uint64_t second) {
  const std::uint64_t product = (first * 0x9e3779b97f4a7c15U + second + 1) * 0xbf58476d1ce4e5b9U;
  return product ^ (product >> 29U);
}

inline std::uint64_t pixel_of(std::uint64_t id) { return mix(id, 1); }
inline std::uint64_t field_of(std::uint64_t id) { return mix(id, 2); }

struct StepSpec {
  /// `measure` passes its frames on, and has a named output and a figure. `veto_by_field` reads no array.
  enum class Kind : std::uint8_t { source, map, measure, veto, veto_by_field, sum, sink };

  /// A step's frames, or its named output.
  struct Input {
    std::size_t step = 0;
    bool named = false;
  };

  Kind kind = Kind::source;
  Input from{};
  std::optional<Input> second{};
  /// The step whose figure it names, or the source.
  std::optional<std::size_t> field{};
  /// The vetoes and sums that its own frames have passed, in order.
  std::vector<std::size_t> gates{};
  bool on_gpu = false;
  bool ordered = false;
  bool reentrant = false;
  /// A large result is finished on the workers, and a small one on the spot.
  std::size_t result_bytes = 0;
  std::uint32_t gathers = 0;
  std::uint32_t together = 1;
  /// For a sink that finishes a frame only when it has two or the stream has ended, and may keep its last.
  bool holds = false;
};

struct Graph {
  explicit Graph(Dice& dice);

  bool is_behind_a_sum(std::size_t step) const;

  std::vector<StepSpec> steps;
  bool has_gpu;
  std::uint32_t slots = 0;
  std::uint32_t lanes = 0;
};

/// What a step reads of one frame.
struct Reading {
  std::uint64_t id = 0;
  std::uint64_t value = 0;
  std::uint64_t second = 0;
  std::uint64_t field = 0;

  std::uint64_t result(std::uint64_t key) const { return mix(mix(mix(value, second), field), key); }
  auto operator<=>(const Reading&) const = default;
};

inline std::uint64_t figure_of(std::uint64_t result) { return mix(result, 3); }
inline bool is_vetoed(std::uint64_t result) { return result % 3 == 0; }

struct Expected {
  Reading reading;
  /// The source's frames that are in it.
  std::vector<std::uint64_t> members;
};

struct KeyChanged {
  std::size_t step = 0;
  std::uint64_t from_frame = 0;
  std::uint64_t key = 0;
};

/// By step, all that it is given of a stream with those `ids`.
std::vector<std::vector<Expected>> expected_of(const Graph& graph, const std::vector<std::uint64_t>& ids,
                                               const std::vector<KeyChanged>& changes);

}  // namespace framewire::scheduling
