#pragma once

#include "framewire/format.h"
#include "framewire/invalid_pixels.h"
#include "stages/formats/tiff/input.h"

namespace framewire {

struct ListedPage {
  std::uint64_t directory = 0;
  /// Its place among all the directories, thumbnails too.
  std::uint64_t number = 0;
  /// With any that follow it unlisted.
  std::uint64_t planes = 0;
};

/// A file's pages, up to the first that is damaged or unlike the others.
struct PageList {
  FrameFormat format;
  std::vector<ListedPage> pages;
  /// How many were gone through.
  std::uint64_t directories = 0;
  InvalidRule rule;
  /// As that of ArrayFacts.
  std::string shortfall;
};

/// Throws an InputError unless there is a plane.
PageList list_pages(TiffInput& input);

}  // namespace framewire
