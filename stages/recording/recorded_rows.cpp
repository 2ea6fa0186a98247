#include "stages/recording/recorded_rows.h"

#include <fmt/core.h>

#include <charconv>
#include <fstream>

#include "pipeline/base/core/limits.h"
#include "stages/formats/input_file.h"

namespace framewire {

namespace {

std::uint32_t missing_bands_in(std::string_view line, std::size_t cells_after) {
  constexpr std::string_view kJsonKey = "\"missing_bands\": ";
  const bool is_json = line.starts_with('{');
  for (; !is_json && cells_after > 0; --cells_after) line = line.substr(0, line.rfind(','));
  line.remove_prefix(
      std::min(is_json ? line.rfind(kJsonKey) + kJsonKey.size() : line.rfind(',') + 1, line.size()));
  std::uint32_t bands = 0;
  std::from_chars(std::to_address(line.begin()), std::to_address(line.end()), bands);
  return bands;
}

}  // namespace

void add_recorded(RecordedFrames& frames, const StreamInfo& stream, Range ids, std::uint32_t missing_bands) {
  frames.ids.insert(ids);
  if (missing_bands != 0) frames.incomplete[missing_bands].insert(ids);
  constexpr std::size_t kRangesKept = std::size_t{8} * kMaxSlots;
  if (frames.ids.range_count() > kRangesKept && !needs_every_id(stream)) frames.ids.take(1);
}

WholeRows read_recorded_rows(const std::filesystem::path& path, const StreamInfo& stream,
                             RecordedFrames& frames, std::uint64_t limit) {
  constexpr std::string_view kJsonStart = "{\"frame\": ";
  std::size_t cells_after_bands = 0;
  std::ifstream file(path, std::ios::binary);
  WholeRows rows;
  std::uint64_t position = 0;
  for (std::string line; rows.count < limit && std::getline(file, line) && !file.eof();) {
    const bool is_header = position == 0 && line.starts_with("frame,");
    position += line.size() + 1;
    if (is_header) {
      const std::string_view fields =
          std::string_view(line).substr(std::min(line.rfind(kMissingBandsField), line.size()));
      cells_after_bands = static_cast<std::size_t>(std::ranges::count(fields, ','));
      continue;
    }
    std::uint64_t id = 0;
    const char* start = line.data() + (line.starts_with(kJsonStart) ? kJsonStart.size() : 0);
    const auto [after, error] = std::from_chars(start, line.data() + line.size(), id);
    if (error != std::errc() || *after != ',') {
      throw_bad_file(
          path, fmt::format("cannot be taken up again, as row {} has no frame ID; move it", rows.count + 1));
    }
    const std::uint32_t missing_bands =
        has_bands(stream.fields) ? missing_bands_in(line, cells_after_bands) : 0;
    add_recorded(frames, stream, {id, 1}, missing_bands);
    rows = {rows.count + 1, position, id, id == rows.last_frame ? rows.rows_of_last_frame + 1 : 1};
  }
  return rows;
}

}  // namespace framewire
