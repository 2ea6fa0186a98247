#include "stages/diffraction/detector_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "pipeline/base/core/text.h"

namespace framewire::diffraction {
namespace {

constexpr DetectorFamily kEiger{{514, 37}, {1030, 10}};
constexpr DetectorFamily kEiger2{{512, 38}, {1028, 12}};
constexpr DetectorFamily kEiger2CdTe{{512, 38}, {1028, 12, 2}};
constexpr DetectorFamily kPilatus{{195, 17}, {487, 7}};
constexpr DetectorFamily kPilatusCdTe{{195, 17}, {487, 7, 3}};
constexpr DetectorFamily kPilatus4{{255, 20}, {513, 7}};
constexpr DetectorFamily kPilatus4CdTe{{255, 20}, {513, 7, 1}};
constexpr DetectorFamily kJungfrauArray{{514, 36}, {1030, 8}};
constexpr DetectorFamily kMedipix{{256, 4}, {256, 4}};
constexpr DetectorFamily kRound{.is_round = true};

constexpr auto kDetectorModels = std::to_array<DetectorModel>({
    {"Eiger500k", 514, 1030, 75, kEiger},
    {"Eiger1M", 1065, 1030, 75, kEiger},
    {"Eiger4M", 2167, 2070, 75, kEiger},
    {"Eiger9M", 3269, 3110, 75, kEiger},
    {"Eiger16M", 4371, 4150, 75, kEiger},
    {"Eiger2_250k", 512, 512, 75, kEiger2},
    {"Eiger2_500k", 512, 1028, 75, kEiger2},
    {"Eiger2_1M", 1062, 1028, 75, kEiger2},
    {"Eiger2_1MW", 512, 2068, 75, kEiger2},
    {"Eiger2_2MW", 512, 4148, 75, kEiger2},
    {"Eiger2_4M", 2162, 2068, 75, kEiger2},
    {"Eiger2_9M", 3262, 3108, 75, kEiger2},
    {"Eiger2_16M", 4362, 4148, 75, kEiger2},
    {"Eiger2CdTe_500k", 512, 1028, 75, kEiger2CdTe},
    {"Eiger2CdTe_1M", 1062, 1028, 75, kEiger2CdTe},
    {"Eiger2CdTe_1MW", 512, 2068, 75, kEiger2CdTe},
    {"Eiger2CdTe_2MW", 512, 4148, 75, kEiger2CdTe},
    {"Eiger2CdTe_4M", 2162, 2068, 75, kEiger2CdTe},
    {"Eiger2CdTe_9M", 3262, 3108, 75, kEiger2CdTe},
    {"Eiger2CdTe_16M", 4362, 4148, 75, kEiger2CdTe},
    {"Pilatus100k", 195, 487, 172, kPilatus},
    {"Pilatus200k", 407, 487, 172, kPilatus},
    {"Pilatus300k", 619, 487, 172, kPilatus},
    {"Pilatus300kw", 195, 1475, 172, kPilatus},
    {"Pilatus900k", 619, 1475, 172, kPilatus},
    {"Pilatus1M", 1043, 981, 172, kPilatus},
    {"Pilatus2M", 1679, 1475, 172, kPilatus},
    {"Pilatus6M", 2527, 2463, 172, kPilatus},
    {"PilatusCdTe300k", 619, 487, 172, kPilatusCdTe},
    {"PilatusCdTe300kw", 195, 1475, 172, kPilatusCdTe},
    {"PilatusCdTe900kw", 195, 4439, 172, kPilatusCdTe},
    {"PilatusCdTe1M", 1043, 981, 172, kPilatusCdTe},
    {"PilatusCdTe2M", 1679, 1475, 172, kPilatusCdTe},
    {"Pilatus4_260k", 530, 513, 150, kPilatus4},
    {"Pilatus4_260kw", 255, 1033, 150, kPilatus4},
    {"Pilatus4_1M", 1080, 1033, 150, kPilatus4},
    {"Pilatus4_2M", 1630, 1553, 150, kPilatus4},
    {"Pilatus4_4M", 2180, 2073, 150, kPilatus4},
    {"Pilatus4_CdTe_260k", 530, 513, 150, kPilatus4CdTe},
    {"Pilatus4_CdTe_260kw", 255, 1033, 150, kPilatus4CdTe},
    {"Pilatus4_CdTe_1M", 1080, 1033, 150, kPilatus4CdTe},
    {"Pilatus4_CdTe_2M", 1630, 1553, 150, kPilatus4CdTe},
    {"Pilatus4_CdTe_4M", 2180, 2073, 150, kPilatus4CdTe},
    {"Jungfrau1M", 1064, 1030, 75, kJungfrauArray},
    {"Jungfrau4M", 2164, 2068, 75, kJungfrauArray},
    {"Maxipix", 256, 256, 55, kMedipix},
    {"Maxipix2x2", 516, 516, 55, kMedipix},
    {"Maxipix5x1", 256, 1296, 55, kMedipix},
    {"Lambda60k", 256, 256, 55, kMedipix},
    {"Lambda250k", 516, 516, 55, kMedipix},
    {"Lambda750k", 516, 1556, 55, kMedipix},
    {"Lambda2M", 1556, 1556, 55, kMedipix},
    {"Lambda7M5", 2596, 2596, 55, kMedipix},
    {"Lambda10M", 2596, 4676, 55, kMedipix},
    {"Perkin", 2048, 2048, 200},
    {"Pixium", 955, 1240, 308},
    {"Dexela2923", 3888, 3072, 75},
    {"Mar345", 3450, 3450, 100, kRound},
    {"Mar555", 3072, 2560, 139},
    {"Rayonix133", 2048, 2048, 64, kRound},
    {"RayonixSx165", 4096, 4096, 39.5, kRound},
    {"RayonixSx200", 4096, 4096, 48},
    {"RayonixSx30hs", 1920, 1920, 15.625},
    {"RayonixSx85hs", 1920, 1920, 44.2708},
    {"RayonixLx170", 1920, 3840, 44.2708},
    {"RayonixLx255", 1920, 5760, 44.2708},
    {"RayonixMx170", 3840, 3840, 44.2708},
    {"RayonixMx225", 3072, 3072, 73.242},
    {"RayonixMx225hs", 2880, 2880, 78.125},
    {"RayonixMx300", 4096, 4096, 73.242},
    {"RayonixMx300hs", 3840, 3840, 78.125},
    {"RayonixMx325", 4096, 4096, 79.346},
    {"RayonixMx340hs", 3840, 3840, 88.5417},
    {"RayonixMx425hs", 9600, 9600, 44.2708},
});

std::string letters_and_digits(std::string_view name) {
  std::string kept = lowercase(name);
  std::erase_if(kept, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return kept;
}

bool is_dead_line(const ModulePitch& pitch, std::uint64_t line) {
  if (pitch.module == 0) return false;
  const std::uint64_t in_module = line % (pitch.module + pitch.gap);
  const std::uint64_t seam = pitch.module / 2 - pitch.seam / 2;
  return in_module >= pitch.module || (in_module >= seam && in_module < seam + pitch.seam);
}

}  // namespace

PixelMask DetectorFamily::gaps(std::uint64_t rows, std::uint64_t columns) const {
  if (!has_modules() && !is_round) return {};
  PixelMask dead_columns(columns);
  for (std::uint64_t column = 0; column < columns; ++column)
    dead_columns[column] = is_dead_line(across, column) ? 1 : 0;
  const auto from_middle = [](std::uint64_t line, std::uint64_t lines) {
    return static_cast<double>(line) + 0.5 - std::floor(static_cast<double>(lines) / 2);
  };
  const double radius = std::floor(static_cast<double>(rows) / 2);
  PixelMask mask(rows * columns);
  for (std::uint64_t row = 0; row < rows; ++row) {
    const bool is_dead = is_dead_line(down, row);
    const double y = from_middle(row, rows);
    for (std::uint64_t column = 0; column < columns; ++column) {
      const double x = from_middle(column, columns);
      const bool is_corner = is_round && x * x + y * y > radius * radius;
      mask[row * columns + column] = is_dead || is_corner ? 1 : dead_columns[column];
    }
  }
  return mask;
}

const DetectorModel* find_detector_model(std::string_view name) {
  const auto* const found =
      std::ranges::find(kDetectorModels, letters_and_digits(name),
                        [](const DetectorModel& model) { return letters_and_digits(model.name); });
  return found == kDetectorModels.end() ? nullptr : found;
}

}  // namespace framewire::diffraction
