// Joins a frame's strong pixels into spots, by one definition for the CPU and CUDA.
//
// Strong pixels are bits of a map, and only its words that have any are visited. Each run of bits within a
// word is a node of a union-find forest. A root's entry has kRoot, with its spot's pixels and later its slot.
#pragma once

#include <atomic>

#include "stages/diffraction/dispersion.h"

namespace framewire::diffraction {

struct FoundSpot {
  /// Its first run, by which spots are put in order.
  std::uint32_t node = 0;
  std::uint32_t pixels = 0;
  double sum = 0;
  /// Each pixel's row or column, times its value.
  double row_moment = 0;
  double column_moment = 0;
  /// The greatest of its pixels' values as floats, each above the complement of its index.
  unsigned long long peak = 0;
  double max = 0;

  FRAMEWIRE_ANY_DEVICE std::uint32_t peak_index() const { return ~static_cast<std::uint32_t>(peak); }
};

/// The spots follow it, unless there are more than the search has room for.
struct alignas(16) SpotCounts {
  std::uint32_t words = 0;
  std::uint32_t strong_pixels = 0;
  std::uint32_t spots = 0;

  FRAMEWIRE_ANY_DEVICE FoundSpot* list() { return reinterpret_cast<FoundSpot*>(this + 1); }
  const FoundSpot* list() const { return reinterpret_cast<const FoundSpot*>(this + 1); }
};

struct SpotSearch {
  static constexpr std::uint32_t kRoot = 1U << 31;
  static constexpr std::uint32_t kNoSlot = ~kRoot;
  static constexpr std::uint32_t kNodesInWord = 16;

  enum class Pass : std::uint8_t { join, count, number, sum, clear };
  static constexpr int kPasses = 5;

  Image image;
  Dispersion dispersion{};
  std::uint32_t min_pixels = 0;
  std::uint32_t max_pixels = 0;
  std::uint32_t max_spots = 0;
  /// These are in the lane's scratch. `counts` must be zeroed for each frame, and the map is left clear.
  SpotCounts* counts = nullptr;
  std::uint32_t* map = nullptr;
  std::uint32_t* used_words = nullptr;
  std::uint32_t* forest = nullptr;
  /// In host memory.
  SpotCounts* result = nullptr;

  FRAMEWIRE_ANY_DEVICE std::uint32_t words_in_row() const { return packets_for(image.columns, 32); }
  std::size_t words() const { return std::size_t{words_in_row()} * image.rows * image.planes; }
  std::size_t result_bytes() const { return sizeof(SpotCounts) + max_spots * sizeof(FoundSpot); }
  std::size_t scratch_bytes() const {
    return result_bytes() + words() * (2 + kNodesInWord) * sizeof(std::uint32_t);
  }

  void point_into(const Launch& launch) {
    const FramePlace place = launch.frame.place;
    image.data = launch.input.at<std::byte>(place);
    counts = launch.scratch.at<SpotCounts>(place);
    map = launch.scratch.after(result_bytes()).at<std::uint32_t>(place);
    used_words = map + words();
    forest = used_words + words();
    result = launch.result.at<SpotCounts>(place);
  }

  FRAMEWIRE_ANY_DEVICE void mark_strong(std::uint32_t plane, std::uint32_t row, std::uint32_t column) const {
    const std::uint32_t word = (plane * image.rows + row) * words_in_row() + column / 32;
    forest[node_at(word, column % 32)] = kRoot;
    if (add(map[word], 1U << column % 32) == 0) used_words[add(counts->words, 1U)] = word;
  }

  /// Each pass must be over for every used word before the next begins.
  FRAMEWIRE_ANY_DEVICE void work_on(Pass pass, std::uint32_t word) const {
    std::uint32_t bits = map[word];
    if (pass == Pass::clear) map[word] = 0;
    if (pass == Pass::count) add(counts->strong_pixels, ones(bits));
    while (bits != 0 && pass != Pass::clear) {
      const std::uint32_t run = first_run(bits);
      bits ^= run;
      const std::uint32_t node = node_at(word, lowest(run));
      if (pass == Pass::join) join_neighbours(word, run, node);
      if (pass == Pass::count) add(forest[root_of(node)], ones(run));
      if (pass == Pass::number) number(node);
      if (pass == Pass::sum) sum_run(word, run, node);
    }
  }

  /// After Pass::sum.
  FRAMEWIRE_ANY_DEVICE std::uint32_t listed_spots() const {
    return counts->spots <= max_spots ? counts->spots : 0;
  }
  FRAMEWIRE_ANY_DEVICE void deliver(std::uint32_t slot) const {
    FoundSpot spot = counts->list()[slot];
    spot.max = image.value_at(spot.peak_index());
    result->list()[slot] = spot;
  }

 private:
  template <class T>
  FRAMEWIRE_ANY_DEVICE static T add(T& total, T more) {
#ifdef __CUDA_ARCH__
    return atomicAdd(&total, more);
#else
    return std::atomic_ref(total).fetch_add(more, std::memory_order_relaxed);
#endif
  }

  // On the CPU one thread makes the passes.
  FRAMEWIRE_ANY_DEVICE static void raise(unsigned long long& greatest, unsigned long long value) {
#ifdef __CUDA_ARCH__
    atomicMax(&greatest, value);
#else
    greatest = std::max(greatest, value);
#endif
  }

  /// False if `root` no longer is one.
  FRAMEWIRE_ANY_DEVICE bool attach(std::uint32_t root, std::uint32_t parent) const {
#ifdef __CUDA_ARCH__
    return atomicCAS(&forest[root], kRoot, parent) == kRoot;
#else
    forest[root] = parent;
    return true;
#endif
  }

  FRAMEWIRE_ANY_DEVICE static std::uint32_t ones(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __popc(bits);
#else
    return __builtin_popcount(bits);
#endif
  }

  FRAMEWIRE_ANY_DEVICE static std::uint32_t lowest(std::uint32_t bits) { return ones(~bits & (bits - 1)); }
  FRAMEWIRE_ANY_DEVICE static std::uint32_t first_run(std::uint32_t bits) {
    return bits & ~(bits + (bits & -bits));
  }
  /// No two runs begin at neighbouring bits.
  FRAMEWIRE_ANY_DEVICE static std::uint32_t node_at(std::uint32_t word, std::uint32_t bit) {
    return word * kNodesInWord + bit / 2;
  }

  FRAMEWIRE_ANY_DEVICE std::uint32_t root_of(std::uint32_t node) const {
    volatile std::uint32_t* entries = forest;
    for (std::uint32_t parent = entries[node]; parent < kRoot;) {
      const std::uint32_t above = entries[parent];
      if (above < kRoot) entries[node] = above;
      node = parent;
      parent = above;
    }
    return node;
  }

  /// With each run of `word` that has any of `bits`.
  FRAMEWIRE_ANY_DEVICE void join(std::uint32_t node, std::uint32_t word, std::uint32_t bits) const {
    for (std::uint32_t rest = map[word]; (rest & bits) != 0; rest ^= first_run(rest)) {
      if ((first_run(rest) & bits) == 0) continue;
      std::uint32_t other = node_at(word, lowest(rest));
      do {
        node = root_of(node);
        other = root_of(other);
      } while (node != other && !(node > other ? attach(node, other) : attach(other, node)));
    }
  }

  FRAMEWIRE_ANY_DEVICE void join_neighbours(std::uint32_t word, std::uint32_t run, std::uint32_t node) const {
    if ((run & 1) != 0 && word % words_in_row() != 0) join(node, word - 1, 1U << 31);
    if (word / words_in_row() % image.rows != 0) join(node, word - words_in_row(), run);
  }

  FRAMEWIRE_ANY_DEVICE void number(std::uint32_t node) const {
    if (forest[node] < kRoot) return;
    const std::uint32_t pixels = forest[node] - kRoot;
    const std::uint32_t slot =
        pixels >= min_pixels && pixels <= max_pixels ? add(counts->spots, 1U) : kNoSlot;
    if (slot < max_spots) counts->list()[slot] = {node, pixels};
    forest[node] = kRoot | slot;
  }

  FRAMEWIRE_ANY_DEVICE void sum_run(std::uint32_t word, std::uint32_t run, std::uint32_t node) const {
    const std::uint32_t slot = forest[root_of(node)] - kRoot;
    if (slot >= max_spots) return;
    const std::uint32_t line = word / words_in_row();
    const std::uint32_t first = word % words_in_row() * 32 + lowest(run);
    FoundSpot own;
    for (std::uint32_t column = first; column < first + ones(run); ++column) {
      const std::uint32_t index = line * image.columns + column;
      const double value = image.value_at(index);
      own.sum += value;
      own.column_moment += value * column;
      const auto rounded = static_cast<float>(value);
      std::uint32_t order = 0;
      memcpy(&order, &rounded, sizeof order);
      const unsigned long long peak = static_cast<unsigned long long>(order) << 32 | ~index;
      own.peak = peak > own.peak ? peak : own.peak;
    }
    FoundSpot& spot = counts->list()[slot];
    add(spot.sum, own.sum);
    add(spot.row_moment, own.sum * (line % image.rows));
    add(spot.column_moment, own.column_moment);
    raise(spot.peak, own.peak);
  }
};

void find_spots_on_cpu(const SpotSearch& search);
void find_spots_on_gpu(const SpotSearch& search, void* stream);

}  // namespace framewire::diffraction
