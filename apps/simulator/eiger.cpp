#include "apps/simulator/eiger.h"

#include "stages/codecs/bitshuffle.h"
#include "stages/diffraction/experiment.h"
#include "stages/sources/test_noise.h"

namespace framewire::simulator {
namespace {

std::vector<std::uint32_t> gaps_and_dead_pixels(const FrameFormat& format) {
  constexpr std::size_t kModuleRows = 512;
  constexpr std::size_t kGapRows = 38;
  constexpr std::size_t kModuleColumns = 1028;
  constexpr std::size_t kGapColumns = 12;
  constexpr std::size_t kPixelsForEachDead = 20'000;
  constexpr std::uint32_t kGap = 1;
  constexpr std::uint32_t kDead = 2;
  std::vector<std::uint32_t> mask(format.elements());
  for (std::size_t dead = 0; dead <= mask.size() / kPixelsForEachDead; ++dead)
    mask[scramble(dead + 1) % mask.size()] = kDead;
  for (std::size_t at = 0; at < mask.size(); ++at) {
    if (at / format.columns() % (kModuleRows + kGapRows) >= kModuleRows ||
        at % format.columns() % (kModuleColumns + kGapColumns) >= kModuleColumns)
      mask[at] = kGap;
  }
  return mask;
}

}  // namespace

Eiger::Eiger(Settings settings)
    : settings_(std::move(settings)),
      pixel_mask_(gaps_and_dead_pixels(format())),
      scene_(settings_.sample.scene(format().rows(), format().columns(),
                                    PixelMask(pixel_mask_.begin(), pixel_mask_.end()))) {
  visit_component(format().dtype, [&]<class Count>(Count) {
    if constexpr (std::is_unsigned_v<Count>) draw_chunks<Count>();
  });
}

template <class Count>
void Eiger::draw_chunks() {
  std::vector<Count> counts(format().elements());
  Bytes chunk(format().with(Codec::bslz4).bytes());
  Bslz4Encoder encoder(sizeof(Count));
  const std::uint64_t drawn = std::min<std::uint64_t>(settings_.sample.distinct(), settings_.images);
  for (std::uint64_t image = 0; image < drawn; ++image) {
    scene_.draw(image, format().dtype, reinterpret_cast<std::byte*>(counts.data()));
    for (std::uint32_t threshold = 0; threshold < settings_.thresholds; ++threshold) {
      for (std::size_t at = 0; threshold > 0 && at < counts.size(); ++at) {
        if (pixel_mask_[at] == 0) counts[at] /= 2;
      }
      const std::size_t length = encoder.encode(std::as_bytes(std::span(counts)), chunk.data());
      chunks_.push_back(copy_of_bytes(std::span(chunk).first(length)));
    }
  }
}

const Bytes& Eiger::chunk(std::uint64_t image, std::uint32_t threshold) const {
  return chunks_.at(image % settings_.sample.distinct() * settings_.thresholds + threshold);
}

double Eiger::energy_ev() const { return 1000 * kKevAngstroms / scene_.settings().wavelength_angstrom; }

std::uint64_t Eiger::frame_time_ns() const {
  return static_cast<std::uint64_t>(std::llround(1e9 / settings_.rate));
}

}  // namespace framewire::simulator
