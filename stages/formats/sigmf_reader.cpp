#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/error.h"
#include "stages/formats/fetch.h"
#include "stages/formats/sigmf.h"
#include "stages/formats/sigmf_metadata.h"

namespace framewire {
namespace {

/// The components of the samples, without the bytes between captures.
class SampleReader final : public ArrayReader {
 public:
  explicit SampleReader(const SigmfMetadata& metadata)
      : file_(metadata.data_path), big_endian_(metadata.big_endian) {
    dtype = metadata.component;
    granule_bytes = size_of(dtype) * (metadata.complex ? 2 : 1);
    const std::uint64_t sample_bytes = granule_bytes * metadata.channels;
    const Range stated = metadata.data_bytes.value_or(Range{0, file_.size()});
    const std::uint64_t size = std::min(stated.count, file_.size() - std::min(file_.size(), stated.first));
    if (size < stated.count)
      end_early(fmt::format("it has {} of the {} bytes of its samples; copy it again", size, stated.count));
    // What should end a file that is cut is not there.
    std::uint64_t bytes = std::min(size, stated.count - std::min(stated.count, metadata.trailing_bytes));
    if (metadata.trailing_bytes > stated.count)
      end_early("it is shorter than its 'core:trailing_bytes'; copy it again");
    runs_.push_back({0, stated.first});
    for (const SigmfMetadata::Header& header : metadata.headers) {
      const std::uint64_t start = element_count({header.sample, sample_bytes});
      if (start > bytes) break;
      if (header.bytes > bytes - start) {
        end_early(fmt::format("it ends in the header before sample {}; copy it again", header.sample));
        bytes = start;
        break;
      }
      bytes -= header.bytes;
      runs_.push_back({start, runs_.back().skipped + header.bytes});
    }
    if (bytes % sample_bytes != 0) {
      end_early(fmt::format(
          "it ends {} bytes into a sample of {}; copy it again, or check the datatype and channels "
          "in its metadata",
          bytes % sample_bytes, sample_bytes));
    }
    shape = {bytes / sample_bytes};
    if (const auto& marks = metadata.captures.marks; !marks.empty() && marks.back().sample > shape[0])
      end_early(fmt::format("it has {} samples, and a capture begins at {}; copy it again", shape[0],
                            marks.back().sample));
    if (metadata.channels > 1) shape.push_back(metadata.channels);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    for (std::size_t done = 0; done < bytes.size();) {
      const Range stored = stored_from({offset + done, bytes.size() - done});
      file_.read(stored.first, bytes.subspan(done, stored.count));
      done += stored.count;
    }
    if (big_endian_) swap_byte_order(bytes, dtype);
  }

  bool locate(Range bytes, Fetch& fetch) override {
    for (std::uint64_t at = bytes.first; at < bytes.end();) {
      const Range stored = stored_from({at, bytes.end() - at});
      fetch.add_stored(file_, stored, big_endian_ ? std::optional(dtype) : std::nullopt);
      at += stored.count;
    }
    return true;
  }

 private:
  /// From byte `start` of the samples on, so many bytes of the file before them are no samples.
  struct Run {
    std::uint64_t start = 0;
    std::uint64_t skipped = 0;
  };

  /// Where the first of those bytes is in the file, with all that follow it there.
  Range stored_from(Range bytes) const {
    const auto next = std::ranges::upper_bound(runs_, bytes.first, {}, &Run::start);
    return {bytes.first + std::prev(next)->skipped,
            std::min(bytes.count, next == runs_.end() ? SIZE_MAX : next->start - bytes.first)};
  }

  void end_early(const std::string& how) {
    if (shortfall.empty()) shortfall = fmt::format("'{}' is truncated: {}", file_.path().string(), how);
  }

  InputFile file_;
  bool big_endian_;
  std::vector<Run> runs_;
};

template <class Stored, class Wide>
Widening complex_widening(DType dtype) {
  return {dtype, 2 * sizeof(Stored), 2 * sizeof(Wide),
          [](std::span<const std::byte> from, std::span<std::byte> to) {
            for (std::size_t i = 0; i < from.size() / sizeof(Stored); ++i) {
              Stored stored{};
              std::memcpy(&stored, &from[i * sizeof stored], sizeof stored);
              const auto wide = static_cast<Wide>(stored);
              std::memcpy(&to[i * sizeof wide], &wide, sizeof wide);
            }
          }};
}

/// Complex integers that no frame has become floats that hold them exactly.
std::unique_ptr<ArrayReader> as_complex(std::unique_ptr<ArrayReader> components) {
  const DType component = components->dtype;
  if (const auto dtype = find_dtype(traits_of(component).kind, size_of(component), true)) {
    components->dtype = *dtype;
    return components;
  }
  Widening widening = complex_widening<std::uint16_t, float>(DType::cf32);
  if (component == DType::i32) widening = complex_widening<std::int32_t, double>(DType::cf64);
  if (component == DType::u32) widening = complex_widening<std::uint32_t, double>(DType::cf64);
  const ArrayFacts stored = static_cast<const ArrayFacts&>(*components);
  auto wide = read_widened(std::move(components), stored.shape, std::move(widening));
  wide->shortfall = stored.shortfall;
  if (component != DType::i32)
    wide->attributes[kSampleZeroAttribute] = component == DType::u16 ? "32768" : "2147483648";
  return wide;
}

}  // namespace

std::unique_ptr<ArrayReader> read_sigmf(const std::filesystem::path& path) {
  const std::filesystem::path meta = is_sigmf_archive(path) ? path : sigmf_meta_path(path);
  if (std::error_code error; !exists(meta, error) && exists(path, error)) {
    throw_bad_file(path, fmt::format("lacks its metadata, '{}'; fetch that, or give 'shape' and 'dtype'",
                                     meta.filename().string()));
  }
  SigmfMetadata metadata = SigmfMetadata::load(meta);
  if (std::error_code error; !exists(metadata.data_path, error)) {
    throw_bad_file(meta, fmt::format("describes '{}', which does not exist; keep the two files together",
                                     metadata.data_path.string()));
  }
  std::unique_ptr<ArrayReader> samples = std::make_unique<SampleReader>(metadata);
  if (metadata.complex) samples = as_complex(std::move(samples));
  samples->channels = metadata.channels;
  samples->stated_frame = std::move(metadata.frame);
  samples->attributes.merge(metadata.attributes);
  samples->marks = std::make_shared<SampleMarks>(std::move(metadata.captures));
  return samples;
}

}  // namespace framewire
