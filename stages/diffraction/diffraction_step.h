// What `integrate` and `spots` share: the keys `poni` and `mask`.
#pragma once

#include "framewire/transform.h"
#include "stages/diffraction/detector_model.h"
#include "stages/diffraction/geometry.h"

namespace framewire::diffraction {

/// Where a step's pixels are, by its `poni` or else by its stream.
struct Placement {
  /// Nothing if neither says. Throws an InputError for a file that does not fit the frames.
  static std::optional<Placement> find(const StepConfig& config, const FrameFormat& input);
  /// By the stream alone.
  static std::optional<Placement> find(const TextMap& attributes, const FrameFormat& format);

  Geometry geometry;
  std::optional<double> wavelength_angstrom{};
  /// Of the detector that the file names.
  DetectorFamily family{};
};

/// The angle between the beam and the ray to `place` is twice this one.
double sine_of_theta(const LabVector& place);

/// The pixels of one plane that the key `mask` leaves out, or without that the detector's gaps. It may be
/// empty.
PixelMask mask_of_step(const StepConfig& config, const FrameFormat& input);

/// Warns if the PONI file's wavelength, which is the one that counts, is not the stream's.
void compare_wavelengths(const StepConfig& config, const FrameFormat& input);

class DiffractionStep : public TransformType {
 public:
  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const override;
  void check_input(const StepConfig& config, const FileUse& file) const override;
  TextMap map_hashes(const StepConfig& config) const override;
  void calibrate_pictures(const StepConfig& config, TextMap& attributes) const override;

 protected:
  static Key poni_key();
  static Key mask_key();
  /// Throws an InputError unless they are real images that its `mask` fits.
  static void check_frames(const StepConfig& config, const FrameFormat& input);
};

}  // namespace framewire::diffraction
