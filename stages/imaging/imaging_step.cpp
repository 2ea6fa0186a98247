#include "stages/imaging/imaging_step.h"

#include "stages/compute/fusion.h"
#include "stages/compute/transforms.h"
#include "stages/imaging/bad_pixel_count.h"
#include "stages/imaging/region.h"

namespace framewire::imaging {
namespace {

/// The same maps are read for every frame, and are larger than the GPU's cache. Keeping this much of it
/// for a part of them was fastest on an H200; with more, they push each other out.
[[maybe_unused]] constexpr double kCacheShareForMaps = 0.35;

class PassTransform final : public Transform {
 public:
  PassTransform(const PassDraft& draft, const FrameFormat& input, Device& device)
      : pass_(draft.pass),
        validity_(draft.attributes, input, device),
        dark_(upload(draft.dark, device)),
        gain_(upload(draft.gain, device)),
        switched_(upload(draft.switched, device)) {
    pass_.dark = dark_.as<float>();
    pass_.gain = gain_.as<float>();
    pass_.switched = switched_.as<DarkAndGain>();
    if (pass_.corrects) pass_.bad_pixels = bad_pixels_.emplace(draft.dark, draft.gain, device).counters();
#if FRAMEWIRE_WITH_CUDA
    if (Gpu* gpu = device.gpu()) {
      gpu->select();
      // Without bins, the output alone would turn the cache over.
      if (pass_.factor > 1) {
        const double cached_bytes = kCacheShareForMaps * static_cast<double>(gpu->properties().cache_bytes);
        pass_.cached_map_pixels = static_cast<std::uint32_t>(cached_bytes / (2 * sizeof(float)));
      }
      kernel_ = choose_kernel(pass_, gpu->properties().multiprocessors);
      if (draft.frames_together() > 1) kernel_.for_batches = load_batch_kernel(pass_);
    }
#endif
  }

  void launch(const Launch& launch) override {
    ImagePass pass = pass_;
    pass.validity = validity_.in_frame(launch.frame.missing_bands);
#if FRAMEWIRE_WITH_CUDA
    if (launch.stream != nullptr) return run_on_gpu(kernel_, pass, launch);
#endif
    run_on_cpu(pass, launch);
  }

#if FRAMEWIRE_WITH_CUDA
  void launch_together(std::span<const Launch> launches) override {
    while (!launches.empty()) {
      // One kernel has one Validity.
      const std::uint32_t missing_bands = launches.front().frame.missing_bands;
      ImagePass pass = pass_;
      pass.validity = validity_.in_frame(missing_bands);
      const std::size_t most = pass.validity.excludes ? 1 : launches.size();
      std::size_t count = 1;
      while (count < most && launches[count].frame.missing_bands == missing_bands) ++count;
      count > 1 ? run_together_on_gpu(kernel_, pass, launches.first(count))
                : run_on_gpu(kernel_, pass, launches.front());
      launches = launches.subspan(count);
    }
  }
#endif

  void describe(StepReport& report) const override {
    if (bad_pixels_) bad_pixels_->describe(report);
  }

 private:
  ImagePass pass_;
  StreamValidity validity_;
  Buffer dark_;
  Buffer gain_;
  Buffer switched_;
  std::optional<BadPixelCount> bad_pixels_;
  [[maybe_unused]] GpuKernel kernel_;
};

/// Correct or jungfrau, bin and stats, or any two in that order, are one pass over the frame.
bool can_follow(const StepGroup& steps, const StepConfig& step) {
  const auto* last = dynamic_cast<const ImagingStep*>(steps.back()->type);
  const auto* next = dynamic_cast<const ImagingStep*>(step.type);
  return last != nullptr && next != nullptr && last->position() < next->position() &&
         last->fuses(*steps.back()) && next->fuses(step);
}

}  // namespace

PassDraft ImagingStep::draft_for(const StepGroup& steps, const FrameFormat& input, bool loads_maps) {
  require_real(input);
  PassDraft draft{{}, input, steps.front()->attributes, 0, loads_maps};
  draft.pass.input = input.dtype;
  draft.pass.planes = static_cast<std::uint32_t>(input.planes());
  draft.pass.rows = static_cast<std::uint32_t>(input.rows());
  draft.pass.columns = static_cast<std::uint32_t>(input.columns());
  for (const StepConfig* step : steps) static_cast<const ImagingStep&>(*step->type).extend(draft, *step);
  draft.pass.output = draft.format.dtype;
  // Statistics pass over NaN in any case.
  draft.pass.checks =
      draft.pass.corrects || (draft.pass.stores ? may_be_invalid : may_be_invalid_numbers)(draft.attributes);
  // Without bins rows mean nothing, and one long row suits wide loads whatever the frame's width.
  if (draft.pass.factor == 1) draft.pass.columns *= std::exchange(draft.pass.rows, 1);
  return draft;
}

Binding ImagingStep::bind(const StepGroup& steps, const FrameFormat& input) const {
  const PassDraft draft = draft_for(steps, input, false);
  return {.output = draft.pass.stores ? std::optional(draft.format) : std::nullopt,
          .result_bytes = draft.pass.measures ? sizeof(Moments) : 0,
          .scratch_bytes = draft.pass.measures ? sizeof(GridScratch<Moments>) : 0,
          .constant_bytes = draft.map_bytes,
          .obeys_doorbell = true,
          .together = fuses(*steps.front()) ? draft.frames_together() : 1};
}

std::unique_ptr<Transform> ImagingStep::make(const StepGroup& steps, const FrameFormat& input,
                                             Device& device) const {
  return std::make_unique<PassTransform>(draft_for(steps, input, true), input, device);
}

}  // namespace framewire::imaging

namespace framewire {

void add_imaging_fusion(Registry& registry) { registry.add(join_chains(imaging::can_follow)); }

}  // namespace framewire
