#include "stages/radar/waveform.h"

#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "framewire/keys.h"
#include "stages/attribute_names.h"
#include "stages/imaging/calibration_map.h"
#include "stages/radar/noise.h"

namespace framewire::radar {
namespace {

void require_within_row(double samples, std::size_t limit) {
  if (samples >= 1 && samples <= static_cast<double>(limit)) return;
  throw InputError(fmt::format(
      "has {:g} samples, and needs from 1 to the {} of a row; check its length and the sample rate", samples,
      limit));
}

std::vector<Complex> chirp_samples(const Waveform::Chirp& chirp, const TextMap& attributes,
                                   std::size_t limit) {
  const auto rate = number_in(attributes, kSampleRateAttribute);
  if (!rate)
    throw InputError("a chirp needs the sample rate; give the source 'radar: {sample_rate_hz: ...}'");
  if (std::abs(chirp.bandwidth_hz) > *rate) {
    throw InputError(
        fmt::format("a bandwidth of {:g} Hz does not fit a sample rate of {:g} Hz; check the two",
                    chirp.bandwidth_hz, *rate));
  }
  const double length = std::round(chirp.duration_s * *rate);
  require_within_row(length, limit);
  std::vector<Complex> samples(static_cast<std::size_t>(length));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double time = (static_cast<double>(i) - (length - 1) / 2) / *rate;
    const double phase = std::numbers::pi * chirp.bandwidth_hz / chirp.duration_s * time * time;
    samples[i] = {static_cast<float>(std::cos(phase)), static_cast<float>(std::sin(phase))};
  }
  return samples;
}

std::vector<Complex> file_samples(const FrameFileSpec& spec, std::size_t limit) {
  FrameFile file(spec);
  const FrameFormat& format = file.format();
  if (file.frames() != 1 || std::ranges::max(format.shape) != format.elements()) {
    throw_bad_file(
        spec.path,
        fmt::format("holds {} frames of {}, and a waveform is one row; choose it with 'shape' and 'frames'",
                    file.frames(), to_string(format.shape)));
  }
  require_within_row(static_cast<double>(format.elements()), limit);
  std::vector<Complex> samples(format.elements());
  const double zero = zero_of(file.attributes(), format.dtype);
  visit_component(format.dtype, [&]<class T>(T) {
    std::vector<T> parts(format.bytes() / sizeof(T));
    file.read(0, reinterpret_cast<std::byte*>(parts.data()));
    const bool complex = traits_of(format.dtype).complex;
    const auto part = [&](std::size_t i) { return static_cast<float>(static_cast<double>(parts[i]) - zero); };
    for (std::size_t i = 0; i < samples.size(); ++i)
      samples[i] = complex ? Complex{part(2 * i), part(2 * i + 1)} : Complex{part(i), 0};
  });
  if (!std::ranges::all_of(samples, [](Complex one) { return std::isfinite(one.power()); }))
    throw_bad_file(spec.path, "holds NaN or infinity, which would spread to every result; mend it");
  return samples;
}

}  // namespace

KeyKind Waveform::kind() {
  return {
      "a path, {path, ...} as for a calibration map, or a linear chirp {bandwidth_hz, duration_s}",
      [](const Node& node) {
        if (node.kind != Node::Kind::map || node.find("path") != nullptr)
          return std::any(
              Waveform{std::any_cast<imaging::CalibrationMap>(imaging::calibration_map_kind().parse(node))});
        const KeyKind chirp = kinds::map_of("", {{"bandwidth_hz", kinds::number(), "", "", true},
                                                 {"duration_s", kinds::number(1e-15, 1e6), "", "", true}});
        const auto keys = std::any_cast<Options>(chirp.parse(node));
        return std::any(Waveform{Chirp{keys.get<double>("bandwidth_hz"), keys.get<double>("duration_s")}});
      }};
}

std::vector<FileUse> Waveform::files_of(const Options& step) {
  const auto waveform = step.find<Waveform>("waveform");
  if (!waveform || waveform->file() == nullptr) return {};
  std::vector<FileUse> files;
  for (std::filesystem::path& path : waveform->file()->files())
    files.push_back({"waveform", std::move(path)});
  return files;
}

std::vector<Complex> Waveform::samples(const TextMap& attributes, std::size_t limit) const {
  return file() != nullptr ? file_samples(*file(), limit)
                           : chirp_samples(std::get<Chirp>(source), attributes, limit);
}

}  // namespace framewire::radar
