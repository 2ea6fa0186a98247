#pragma once

#include "stages/formats/input_watch.h"
#include "stages/formats/tiff/ome_xml.h"
#include "stages/formats/tiff/page_list.h"

namespace framewire {

/// The pages of one or more files, in the order of their frames.
struct PlaneList {
  struct Entry {
    std::size_t file = 0;
    std::uint64_t directory = 0;
    /// How many planes there are up to the end of this page.
    std::uint64_t end = 0;
  };

  FrameFormat format;
  InvalidRule rule;
  std::vector<std::filesystem::path> files;
  std::vector<Entry> entries;
  /// As that of ArrayFacts.
  std::string shortfall;

  std::uint64_t planes() const { return entries.empty() ? 0 : entries.back().end; }
  void add(std::size_t file, const ListedPage& page) {
    entries.push_back({file, page.directory, planes() + page.planes});
  }
};

PlaneList planes_of_file(TiffInput& input);
/// Up to the first plane that is missing. `named` is the file that stands for the set.
PlaneList planes_of_set(const OmeSet& set, const std::filesystem::path& named, InputWatch& watch);

}  // namespace framewire
