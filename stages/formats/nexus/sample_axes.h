// The axes that carry a sample, as a stream's attributes keep them.
#pragma once

#include <vector>

#include "stages/diffraction/geometry.h"

namespace framewire::nexus {

inline constexpr const char* kSampleAxesAttribute = "nexus.sample_axes";

struct SampleAxis {
  std::string name;
  bool is_rotation = true;
  LabVector vector{};
  LabVector offset_m{};
  /// The field that has its position for each frame. With none it stands at `value`, in degrees or metres.
  std::string field{};
  double value = 0;
};

/// From the one nearest to the sample on. None if the attributes have none, or only damaged ones.
std::vector<SampleAxis> find_sample_axes(const TextMap& attributes);
void store_sample_axes(TextMap& attributes, const std::vector<SampleAxis>& axes);

/// `text` with nothing that NeXus forbids in a name.
std::string valid_name(std::string_view text);

}  // namespace framewire::nexus
