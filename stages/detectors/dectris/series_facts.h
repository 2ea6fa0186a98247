// What a series' start means for its stream.
#pragma once

#include "framewire/stream.h"
#include "stages/detectors/dectris/message.h"

namespace framewire::dectris {

/// Adds to a stream that has its format the attributes and metadata that it lacks. `step` is for the log.
void describe_series(const std::string& step, const SeriesName& series, const Setup& setup,
                     const std::vector<Pixels>& planes, StreamInfo& stream);

/// Gives each image its time and its fields.
class Stamper {
 public:
  explicit Stamper(const Setup& setup);

  const std::vector<Field>& fields() const { return fields_; }
  /// All of the stamp but its ID and its length.
  void stamp(const Message& image, FrameStamp& frame);

 private:
  std::int64_t time_of(const Message& image);

  std::vector<Field> fields_;
  /// Those of the first fields.
  std::vector<Setup::Axis> turning_;
  /// Where the detector's clock began, if its messages do not say.
  std::optional<std::int64_t> epoch_ns_;
};

}  // namespace framewire::dectris
