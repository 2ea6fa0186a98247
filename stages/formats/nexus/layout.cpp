#include "stages/formats/nexus/layout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/diffraction/experiment.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/iso_time.h"
#include "stages/formats/nexus/draft.h"
#include "stages/formats/nexus/packed_mask.h"

namespace framewire::nexus {
namespace {

std::string estimated_end(const StreamInfo& stream) {
  constexpr double kLongestSeconds = 1e9;
  const double seconds = static_cast<double>(stream.expected_frames.value_or(0)) *
                         number_in(stream.attributes, kFrameTimeAttribute).value_or(0);
  return iso_time(stream.started_ns +
                  static_cast<std::int64_t>(std::clamp(seconds, 0.0, kLongestSeconds) * 1e9));
}

class DraftedApplication final : public Application {
 public:
  DraftedApplication(Layout layout, StreamInfo stream)
      : layout_(layout), stream_(std::move(stream)), draft_(stream_) {
    layout == Layout::nxmx ? draft_nxmx(draft_) : draft_nxtomo(draft_);
    if (draft_.lacks.empty()) {
      draft_.put("definition", {layout == Layout::nxmx ? "NXmx" : "NXtomo"});
    } else if (!stream_.attributes.contains(kLiveDetectorAttribute)) {
      throw InputError(join(draft_.lacks, "; and "));
    }
  }

  void prepare(const std::string& step) {
    for (const std::string& lack : draft_.lacks)
      log::warning("{}: the frames cannot be taken again, so they are recorded with no 'definition'. {}",
                   step, lack);
    for (const std::string& warning : draft_.warnings) log::warning("{}: {}", step, warning);
    const FrameFormat format = stream_.format.with(Codec::none);
    if (const PixelMask mask = find_mask(stream_.attributes, format); !mask.empty())
      mask_.emplace(mask, format);
  }

  Layout layout() const override { return layout_; }
  std::vector<DerivedColumn> columns() const override { return draft_.columns; }

  void describe(const std::string& name, const Id& dataset) const override {
    if (const auto found = draft_.attributes_of.find(name); found != draft_.attributes_of.end())
      write_attributes(dataset, found->second);
  }

  void add_groups(const Id& file, const StreamInfo& stream) const override {
    const Id entry = hdf5::find_object(file.get(), "/entry");
    write_tree(entry, draft_.tree);
    if (layout_ == Layout::nxmx) write_tree(entry, {{"end_time_estimated", {estimated_end(stream)}}});
    if (mask_) mask_->write(file, "/entry/instrument/detector/pixel_mask");
  }

  void add_links(const Id& file) const override {
    for (const auto& [from, to] : draft_.links)
      hdf5::checked(
          H5Lcreate_hard(file.get(), from.c_str(), file.get(), to.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  }

  std::function<void(const FrameStamp&)> gap_watch(const std::string& step) const override {
    const double increment = number_in(stream_.attributes, kScanIncrementAttribute).value_or(0);
    if (layout_ != Layout::nxmx || increment == 0 || !find_field(stream_.fields, kAngleField)) return nullptr;
    return [step, increment, start_of = draft_.starting_angle(),
            last_of = draft_.field_in(kAngleField, "deg"), due = std::optional<double>(),
            has_warned = false](const FrameStamp& frame) mutable {
      const bool is_off = due && std::abs(start_of(frame) - *due) > std::abs(increment) / 2;
      if (is_off && !std::exchange(has_warned, true)) {
        log::warning(
            "{}: the rotation has a gap: frame {} begins at {:g} degrees, not {:g}. Each frame keeps its own "
            "angle, but DIALS and XDS count on there being no gaps",
            step, frame.id, start_of(frame), *due);
      }
      due = last_of(frame) + increment;
    };
  }

 private:
  Layout layout_;
  StreamInfo stream_;
  Draft draft_;
  std::optional<PackedMask> mask_;
};

}  // namespace

const char* name_of(Layout layout) {
  if (layout == Layout::plain) return "plain";
  return layout == Layout::nxmx ? "nxmx" : "nxtomo";
}

std::shared_ptr<const Application> Application::drafted(Layout layout, const StreamInfo& stream) {
  return layout == Layout::plain ? nullptr : std::make_shared<DraftedApplication>(layout, stream);
}

std::shared_ptr<const Application> Application::for_recording(Layout layout, const StreamInfo& stream,
                                                              const std::string& step) {
  if (layout == Layout::plain) return nullptr;
  const auto application = std::make_shared<DraftedApplication>(layout, stream);
  application->prepare(step);
  return application;
}

}  // namespace framewire::nexus
