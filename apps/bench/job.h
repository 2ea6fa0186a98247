#pragma once

#include <optional>

#include "framewire/format.h"

namespace framewire::bench {

/// Work as users have it, on Poisson counts. It runs in this process: the peer at most sends it frames.
struct Job {
  enum class From : std::uint8_t { memory, link, file };
  enum class Split : bool { none, bbox };

  From from = From::memory;
  /// Of the frames as they come.
  Codec codec = Codec::none;
  /// How many writers made the recording that it reads. With none, that is one .npy file.
  unsigned read_writers = 0;
  /// Whether it runs `correct`, `bin` 2 and `stats`.
  bool has_steps = false;
  /// If set, it runs `integrate` with that, `spots` and `veto`, and records only the hits.
  std::optional<Split> split{};
  /// With none, it records nothing.
  unsigned writers = 0;
  Codec recorded_codec = Codec::none;

  bool has_files() const { return from == From::file || writers > 0; }
};

}  // namespace framewire::bench
