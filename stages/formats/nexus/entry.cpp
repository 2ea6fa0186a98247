#include "stages/formats/nexus/entry.h"

#include <fmt/core.h>

#include "pipeline/base/core/log.h"
#include "stages/formats/hdf5/find_detector.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/input_file.h"

namespace framewire::nexus {
namespace {

std::string first_group(hid_t file, std::initializer_list<std::string> parents, const char* nexus_class) {
  for (const std::string& parent : parents) {
    if (parent.empty()) continue;
    if (const auto groups = hdf5::groups_in(file, parent, nexus_class); !groups.empty())
      return groups.front();
  }
  return {};
}

}  // namespace

Entry::Entry(hid_t open_file, std::string detector_group)
    : file(open_file), detector(std::move(detector_group)), is_dectris(has(detector, "detectorSpecific")) {
  std::string entry = hdf5::group_of(detector);
  if (hdf5::has_class(file, entry, "NXinstrument")) instrument = std::exchange(entry, hdf5::group_of(entry));
  sample = first_group(file, {entry}, "NXsample");
  source = first_group(file, {entry, instrument}, "NXsource");
  beam = first_group(file, {instrument, sample, entry}, "NXbeam");
  for (const std::string& member : hdf5::members_of(hdf5::find_object(file, detector).get())) {
    if (has(hdf5::name_in(detector, member), "fast_pixel_direction"))
      modules.push_back(hdf5::name_in(detector, member));
  }
}

Id Entry::find(const std::string& group, const std::string& member) const {
  return group.empty() ? Id() : hdf5::find_object(file, hdf5::name_in(group, member));
}

bool Entry::has(const std::string& group, const std::string& member) const {
  return !group.empty() && hdf5::find_if_readable(file, hdf5::name_in(group, member));
}

void Entry::attempt(const char* what, const std::function<void()>& work) const try {
  work();
} catch (const InputError& error) {
  log::sparingly(
      fmt::format("the stream has no {}: {}", what, about_file(hdf5::file_of(file), error.what())));
}

}  // namespace framewire::nexus
