#include "pipeline/engine/preview/photographer.h"

#include <algorithm>

#include "pipeline/device/gpu.h"

namespace framewire {
namespace {

constexpr std::size_t kMostMarks = 1024;

ShrinkAxis fit_axis(const PictureView::Span& wanted, std::uint64_t length) {
  const std::uint64_t first = std::min(wanted.first, length - 1);
  const std::uint64_t count = std::clamp<std::uint64_t>(wanted.count, 1, length - first);
  const std::uint64_t pixels = std::clamp(wanted.pixels, 1U, kLargestPictureSide);
  return {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(count),
          static_cast<std::uint32_t>((count + pixels - 1) / pixels)};
}

bool covers(const ShrinkAxis& axis, std::uint64_t index) {
  return index >= axis.first && index - axis.first < axis.count;
}

}  // namespace

Photographer::Photographer(const Assembly& assembly, Device& device)
    : assembly_(assembly),
      plan_(assembly.plan),
      device_(device),
      pixels_(device.allocate(sizeof(float) * kLargestPictureSide * kLargestPictureSide,
                              device.gpu() != nullptr ? Memory::pinned : Memory::host, false)),
      stream_(device.make_stream()) {
  for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
    const std::size_t value = plan_.steps[step].output;
    if (!plan_.values[value].stored) continue;
    validities_.try_emplace(value, plan_.config->steps[step].output_attributes, plan_.values[value].format,
                            device, plan_.values[value].memory);
    Picture one_pixel;
    shrink(one_pixel, step, {0, 0});
  }
}

std::optional<std::size_t> Photographer::find_step(const std::string& name) const {
  const auto& steps = plan_.config->steps;
  const auto step =
      static_cast<std::size_t>(std::ranges::find(steps, name, &StepConfig::name) - steps.begin());
  if (step == steps.size() || !plan_.values[plan_.steps[step].output].stored) return std::nullopt;
  return step;
}

Picture Photographer::expose(const PictureView& view, std::size_t step, const FrameStamp& frame,
                             FramePlace place) {
  const std::size_t value = plan_.steps[step].output;
  const TextMap& attributes = plan_.config->steps[step].output_attributes;
  Picture picture;
  picture.frame = frame;
  picture.format = plan_.values[value].format;
  picture.plane = std::min<std::uint64_t>(view.plane, picture.format.planes() - 1);
  picture.rows = fit_axis(view.rows, picture.format.rows());
  picture.columns = fit_axis(view.columns, picture.format.columns());
  picture.row_axis = Axis::find(attributes, Axis::Of::rows);
  picture.column_axis = Axis::find(attributes, Axis::Of::columns);
  picture.takes_peak = view.takes_peak.value_or(picture.column_axis.has_value());
  picture.marks = marks_on(picture, step, place.lane);
  shrink(picture, step, place);
  return picture;
}

void Photographer::develop(Picture& picture) const {
  const float* pixels = pixels_.as<float>();
  picture.pixels.assign(pixels, pixels + std::size_t{picture.rows.pixels()} * picture.columns.pixels());
}

void Photographer::shrink(Picture& picture, std::size_t step, FramePlace place) {
  const std::size_t value = plan_.steps[step].output;
  const FrameFormat& format = plan_.values[value].format;
  const Ring& ring = assembly_.rings[value];
  const Shrink work{ring.slot(value == 0 ? place.slot : place.lane),
                    picture.plane * format.rows() * format.columns(),
                    format.columns(),
                    picture.rows,
                    picture.columns,
                    traits_of(format.dtype).complex,
                    picture.takes_peak,
                    pixels_.as<float>(),
                    validities_.at(value).in_frame(picture.frame.missing_bands),
                    number_in(plan_.config->steps[step].output_attributes, kSampleZeroAttribute)
                        .value_or(usual_zero(format.dtype))};
  picture.made_on_gpu = ring.memory() == Memory::gpu;
  if (!picture.made_on_gpu) return shrink_on_cpu(work, format.dtype);
  device_.gpu()->select();
  if constexpr (FRAMEWIRE_WITH_CUDA != 0) shrink_on_gpu(work, format.dtype, stream_->native());
  stream_->synchronize();
}

std::vector<Mark> Photographer::marks_on(const Picture& picture, std::size_t step, std::uint32_t lane) const {
  const Plan::Step& shown = plan_.steps[step];
  std::vector<Mark> marks;
  for (const Plan::Tap& tap : plan_.taps) {
    const StepConfig& finder = plan_.config->steps[tap.step];
    // Behind another gate, its result may be of an older frame.
    if (finder.type->role() != Role::transform || plan_.steps[finder.from].output != shown.output ||
        tap.behind != shown.behind) {
      continue;
    }
    const auto& type = static_cast<const TransformType&>(*finder.type);
    for (const Mark& mark : type.marks(finder, assembly_.rings[tap.value].slot(lane))) {
      if (marks.size() < kMostMarks && mark.plane.value_or(picture.plane) == picture.plane &&
          covers(picture.rows, mark.row) && covers(picture.columns, mark.column)) {
        marks.push_back(mark);
      }
    }
  }
  return marks;
}

}  // namespace framewire
