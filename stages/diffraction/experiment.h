// What a stream's attributes and fields say of an X-ray experiment, beside its geometry. All may be absent.
#pragma once

#include <array>

namespace framewire {

inline constexpr const char* kWavelengthAttribute = "beam.wavelength_angstrom";
/// A photon's energy in keV, times its wavelength in ångströms.
inline constexpr double kKevAngstroms = 12.398419843320026;

inline constexpr const char* kDetectorDescriptionAttribute = "detector.description";
inline constexpr const char* kDetectorSerialAttribute = "detector.serial_number";
/// Such as Si or CdTe.
inline constexpr const char* kSensorMaterialAttribute = "detector.sensor_material";
inline constexpr const char* kSensorThicknessAttribute = "detector.sensor_thickness_m";
inline constexpr const char* kCountTimeAttribute = "detector.count_time_s";
inline constexpr const char* kFrameTimeAttribute = "detector.frame_time_s";
/// With spaces between them, one for each plane.
inline constexpr const char* kThresholdsAttribute = "detector.threshold_energy_ev";

/// The goniometer's axis that turns, such as omega, and by how much during each frame.
inline constexpr const char* kScanAxisAttribute = "scan.axis";
inline constexpr const char* kScanIncrementAttribute = "scan.increment_deg";
/// Before the name of an axis that stands still: its angle in degrees.
inline constexpr const char* kStillAxisPrefix = "scan.still_deg.";
/// The angle of the axis that turns, when a frame begins. Its unit is deg, unless a file says otherwise.
inline constexpr const char* kAngleField = "angle";
/// The direction of that axis, in NeXus's frame, as three numbers with spaces between them.
inline constexpr const char* kScanVectorAttribute = "scan.vector";
/// Before the name of any other axis that moves the sample: the field with its position.
inline constexpr const char* kSampleFieldPrefix = "sample_";
inline constexpr std::array kTomoTranslations{"x_translation", "y_translation", "z_translation"};
/// 0 for a projection, 1 for a flat field, 2 for a dark one and 3 for an invalid frame.
inline constexpr const char* kImageKeyField = "image_key";
/// The second is ESRF's, and has -1 for a projection that only serves to align the others.
inline constexpr std::array kImageKeyFields{kImageKeyField, "image_key_control"};

/// A detector is taking the frames, and will not again. So a recording makes do with what it is told.
inline constexpr const char* kLiveDetectorAttribute = "detector.live";

}  // namespace framewire
