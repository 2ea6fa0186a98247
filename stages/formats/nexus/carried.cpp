#include "stages/formats/nexus/carried.h"

#include <algorithm>
#include <array>
#include <deque>

#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/log.h"
#include "stages/diffraction/experiment.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/nexus/entry.h"
#include "stages/formats/nexus/tree.h"

namespace framewire::nexus {
namespace {

/// Of the frames that it was said of.
constexpr const char* kCarriedShapeAttribute = "nexus.shape";

/// How names begin whose datasets and groups a layout writes from the stream, or that count its frames.
constexpr std::array kOfTheStream{"instrument/detector/beam_center",
                                  "instrument/detector/bit_depth_",
                                  "instrument/detector/detectorSpecific/compression",
                                  "instrument/detector/detectorSpecific/nimages",
                                  "instrument/detector/detectorSpecific/ntrigger",
                                  "instrument/detector/detectorSpecific/x_pixels_in_detector",
                                  "instrument/detector/detectorSpecific/y_pixels_in_detector",
                                  "instrument/detector/detector_distance",
                                  "instrument/detector/distance",
                                  "instrument/detector/geometry",
                                  "instrument/detector/image_key",
                                  "instrument/detector/nimages",
                                  "instrument/detector/ntrigger",
                                  "instrument/detector/saturation_value",
                                  "instrument/detector/underload_value",
                                  "instrument/detector/x_pixel_size",
                                  "instrument/detector/y_pixel_size",
                                  "sample/depends_on",
                                  "sample/goniometer",
                                  "sample/rotation_angle",
                                  "sample/transformations"};

/// Those that are as long as a short scan only by chance.
constexpr std::array kNeverForEachFrame{"unit_cell",          "orientation_matrix", "ub_matrix",
                                        "sample_orientation", "incident_beam_size", "incident_polari",
                                        "threshold_energy"};

template <class Beginnings>
bool begins_as_any(const std::string& name, const Beginnings& beginnings) {
  return std::ranges::any_of(beginnings, [&](const char* one) { return name.starts_with(one); });
}

class Carrier {
 public:
  Carrier(const Entry& entry, const std::vector<std::uint64_t>& frames, const FrameFormat& format,
          bool has_wavelength)
      : entry_(entry), frames_(frames), format_(format), has_wavelength_(has_wavelength) {}

  /// The nearest come first, so that a limit cuts off only what is deep inside.
  Tree gather() {
    tree_["instrument"] = Item::group("NXinstrument");
    for (const auto& [from, to] : {std::pair(entry_.instrument, "instrument"),
                                   {entry_.detector, "instrument/detector"},
                                   {entry_.beam, "instrument/beam"},
                                   {entry_.sample, "sample"},
                                   {entry_.source, "source"}}) {
      if (from.empty()) continue;
      const Id& group = roots_.emplace_back(entry_.find("/", from));
      tree_[to] = read_item(group).value_or(Item());
      waiting_.emplace_back(from, to);
    }
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const auto& [from, to] = waiting_.front();
      for (const std::string& member : hdf5::members_of(entry_.find("/", from).get())) {
        if (++visited_ <= kMostItems) take(hdf5::name_in(from, member), hdf5::name_in(to, member));
      }
    }
    if (visited_ > kMostItems || is_cut_)
      log::sparingly("only part of what the file says of its instrument is carried over");
    for (auto& [name, item] : tree_) item.attributes.erase("target");
    return std::move(tree_);
  }

 private:
  static constexpr std::size_t kMostItems = 4096;
  static constexpr std::size_t kMostBytes = 256 * kKiB;
  static constexpr std::ptrdiff_t kMostDepth = 6;

  bool is_of_the_stream(const std::string& from, const std::string& to) const {
    const std::string member = hdf5::member_of(to);
    const bool is_wavelength = to.find("/beam/") != std::string::npos &&
                               (member == "incident_wavelength" || member == "incident_energy");
    const bool is_frames = to == "instrument/detector/data" || to.starts_with("instrument/detector/data_0");
    // In NXtomo they say how the images are flipped.
    const bool is_place = !entry_.modules.empty() && (to == "instrument/detector/depends_on" ||
                                                      to == "instrument/detector/transformations");
    return begins_as_any(to, kOfTheStream) || is_frames || is_place || (is_wavelength && has_wavelength_) ||
           std::ranges::count(entry_.modules, from) > 0;
  }

  /// Returns whether it stays true. One that is the same for each frame then has just one value.
  bool fit_dataset(const std::string& member, Item& item) const {
    if (!item.value->is_array()) return true;
    const Shape shape = item.shape.empty() ? Shape{item.value->size()} : item.shape;
    if (shape.size() >= 2 && shape.back() == format_.columns() && shape[shape.size() - 2] == format_.rows())
      return false;
    if (shape.front() == 1 || std::ranges::count(frames_, shape.front()) == 0 ||
        begins_as_any(member, kNeverForEachFrame))
      return true;
    Value first = item.value->front();
    if (shape.size() > 1 || std::ranges::any_of(*item.value, [&](const Value& one) { return one != first; }))
      return false;
    item.value = std::move(first);
    return true;
  }

  /// Readers of NXmx take an instrument's first detector and its first beam for those of the frames.
  static bool fit_group(const std::string& to, Item& item) {
    Value& nexus_class = item.attributes["NX_class"];
    if (nexus_class == "NXdetector_group" || nexus_class == "NXdata") return false;
    if (nexus_class.is_null() || nexus_class == "NXdetector" ||
        (nexus_class == "NXbeam" && to.starts_with("instrument/")))
      nexus_class = "NXcollection";
    return std::ranges::count(to, '/') < kMostDepth;
  }

  void take(const std::string& from, const std::string& to) try {
    if (is_of_the_stream(from, to) || tree_.contains(to)) return;
    const Id object = entry_.find("/", from);
    if (is_group(object) &&
        std::ranges::any_of(roots_, [&](const Id& root) { return is_same_object(root, object); }))
      return;
    std::optional<Item> item = read_item(object);
    if (!item || !(item->value ? fit_dataset(hdf5::member_of(to), *item) : fit_group(to, *item))) return;
    const std::size_t bytes = to_text({{to, *item}}).size();
    is_cut_ |= bytes_ + bytes > kMostBytes;
    if (bytes_ + bytes > kMostBytes) return;
    bytes_ += bytes;
    if (!item->value) waiting_.emplace_back(from, to);
    tree_[to] = std::move(*item);
  } catch (const InputError& error) {
    log::debug("'{}' is not carried over: its file {}", from, error.what());
  }

  const Entry& entry_;
  const std::vector<std::uint64_t>& frames_;
  const FrameFormat& format_;
  bool has_wavelength_;
  std::vector<Id> roots_;
  /// Groups, by their names in the file and in the tree.
  std::deque<std::pair<std::string, std::string>> waiting_;
  Tree tree_;
  std::size_t visited_ = 0;
  std::size_t bytes_ = 0;
  bool is_cut_ = false;
};

/// A chain that would lead to what is not carried over is cut off.
void cut_loose_chains(Tree& tree) {
  const auto leads_nowhere = [&](const std::string& name, const Value& link) {
    const std::string target = link.is_string() ? link.get<std::string>() : "";
    if (target.starts_with("/entry/"))
      return !tree.contains(target.substr(std::string_view("/entry/").size()));
    return target != "." && !tree.contains(hdf5::name_in(hdf5::group_of(name), target));
  };
  for (auto entry = tree.begin(); entry != tree.end();) {
    auto& [name, item] = *entry;
    if (item.attributes.contains("depends_on") && leads_nowhere(name, item.attributes["depends_on"]))
      item.attributes.erase("depends_on");
    const bool is_loose = name.ends_with("/depends_on") && item.value && leads_nowhere(name, *item.value);
    entry = is_loose ? tree.erase(entry) : std::next(entry);
  }
}

}  // namespace

void carry_over(const Entry& entry, const std::vector<std::uint64_t>& frames, const FrameFormat& format,
                TextMap& attributes) {
  Tree tree = Carrier(entry, frames, format, attributes.contains(kWavelengthAttribute)).gather();
  cut_loose_chains(tree);
  // By that name DIALS knows the files of an Eiger's own writer, and looks for their data_000001.
  if (auto version = tree.extract("instrument/detector/detectorSpecific/eiger_fw_version"))
    tree["instrument/detector/detectorSpecific/firmware_version"] = std::move(version.mapped());
  attributes[kCarriedAttribute] = to_text(tree);
  attributes[kCarriedShapeAttribute] = to_string(Shape{format.rows(), format.columns()});
}

Tree carried_for(const TextMap& attributes, const FrameFormat& format) {
  Tree tree = tree_from_text(text_in(attributes, kCarriedAttribute));
  const bool has_same_pixels =
      text_in(attributes, kCarriedShapeAttribute) == to_string(Shape{format.rows(), format.columns()});
  std::erase_if(tree, [&](const auto& entry) {
    const std::string& name = entry.first;
    const std::string group = name.substr(0, name.find('/'));
    return (group != "instrument" && group != "sample" && group != "source") ||
           (!has_same_pixels && (name.ends_with("_pixel_size") || name.ends_with("_pixel_position")));
  });
  return tree;
}

std::string carried_by_both(std::string_view one, std::string_view other) {
  Tree both = tree_from_text(one);
  const Tree theirs = tree_from_text(other);
  std::erase_if(both, [&](const auto& entry) {
    const auto found = theirs.find(entry.first);
    return found == theirs.end() || found->second != entry.second;
  });
  return to_text(both);
}

}  // namespace framewire::nexus
