// What the layouts have in common.
#pragma once

#include "stages/formats/nexus/layout.h"
#include "stages/formats/nexus/tree.h"

namespace framewire::nexus {

inline constexpr const char* kDetectorGroup = "instrument/detector";

/// A layout for one stream, before it is in any file. Names are within the entry, unless they are absolute.
struct Draft {
  /// Begins with all that was carried over, and adds what any detector, beam and sample has.
  explicit Draft(const StreamInfo& described);

  /// In place of whatever was carried over under that name.
  void put(const std::string& name, Item item);
  /// In the detector's group, if there is a value.
  void put_in_detector(const char* member, std::optional<double> value, const char* unit);
  void add_column(const std::string& name, DType dtype, std::function<Number(const FrameStamp&)> value_of,
                  std::map<std::string, Value> attributes);
  /// Gives the dataset that grows at `from` a second name. NeXus takes `target` for its first.
  void link(const std::string& from, const std::string& to, const std::string& target);

  /// The field `name` in `unit`. Null if there is none. Throws an InputError if it measures something else.
  std::function<double(const FrameStamp&)> field_in(const std::string& name, const char* unit) const;
  /// In degrees, at which the first frame of a sum began. Null if there is no such field.
  std::function<double(const FrameStamp&)> starting_angle() const;
  /// How many of the detector's frames each holds.
  double frames_in_each() const;

  const StreamInfo& stream;
  Tree tree;
  std::vector<DerivedColumn> columns;
  /// Of datasets that grow, by their absolute names.
  std::map<std::string, std::map<std::string, Value>> attributes_of;
  /// Absolute names, the new one last.
  std::vector<std::pair<std::string, std::string>> links;
  /// What the layout cannot do without, each with its remedy.
  std::vector<std::string> lacks;
  /// What it is written without.
  std::vector<std::string> warnings;
};

/// These throw an InputError for frames that the layout can never hold.
void draft_nxmx(Draft& draft);
void draft_nxtomo(Draft& draft);

}  // namespace framewire::nexus
