// Where a file's frames come from.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace framewire::hdf5 {

struct UsedDataset {
  std::filesystem::path file;
  std::uint64_t address = 0;
  bool is_virtual = false;
  /// Whether all of its values are taken.
  bool is_whole = true;
};

struct Sources {
  /// The file itself, and then every other that is passed on the way to its frames.
  std::vector<std::filesystem::path> files;
  /// Those that were chosen and all behind them, as far as they can be opened.
  std::vector<UsedDataset> datasets;
  /// Of the first that was chosen.
  std::string name;
  /// Nothing said that it holds the frames, but it is the only array.
  bool is_guess = false;
};

}  // namespace framewire::hdf5
