// NeXus's application definitions, as additions to a recording's usual layout.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "framewire/stream.h"

namespace framewire::hdf5 {
class Id;
}

namespace framewire::nexus {

enum class Layout : std::uint8_t { plain, nxmx, nxtomo };

/// As the key `layout` has it.
const char* name_of(Layout layout);

/// A dataset with a number for each frame, which follows from that frame's stamp.
struct DerivedColumn {
  /// Absolute.
  std::string name;
  DType dtype = DType::f64;
  std::function<Number(const FrameStamp&)> value_of;
};

/// What a layout adds to each file of one stream's recording. Methods with an Id need the HDF5 lock.
class Application {
 public:
  /// Null for the plain one. Throws an InputError, with the remedy, if the stream lacks what it needs.
  static std::shared_ptr<const Application> drafted(Layout layout, const StreamInfo& stream);
  /// The same, with the mask, and with a warning from `step` for whatever other programs will miss.
  static std::shared_ptr<const Application> for_recording(Layout layout, const StreamInfo& stream,
                                                          const std::string& step);

  virtual ~Application() = default;

  virtual Layout layout() const = 0;
  virtual std::vector<DerivedColumn> columns() const = 0;
  /// Gives a dataset that grows its attributes, if it has any here. That is to be done before all else, so
  /// that its header stays near the file's start.
  virtual void describe(const std::string& name, const hdf5::Id& dataset) const = 0;
  /// Adds its groups and small datasets to /entry.
  virtual void add_groups(const hdf5::Id& file, const StreamInfo& stream) const = 0;
  /// Once the datasets that grow have their names.
  virtual void add_links(const hdf5::Id& file) const = 0;
  /// To be shown each frame in turn. It warns of the first gap in a rotation. Null if gaps do no harm.
  virtual std::function<void(const FrameStamp&)> gap_watch(const std::string& step) const = 0;
};

}  // namespace framewire::nexus
