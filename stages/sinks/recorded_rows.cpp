#include "stages/sinks/recorded_rows.h"

#include <fmt/core.h>

#include <charconv>
#include <fstream>

#include "pipeline/core/limits.h"
#include "stages/formats/input_file.h"

namespace framewire {

void add_recorded(RecordedFrames& frames, const StreamInfo& stream, Range ids, std::uint32_t missing_bands) {
  frames.ids.insert(ids);
  if (missing_bands != 0) frames.incomplete[missing_bands].insert(ids);
  constexpr std::size_t kRangesKept = std::size_t{8} * kMaxSlots;
  if (frames.ids.range_count() > kRangesKept && !needs_every_id(stream)) frames.ids.take(1);
}

WholeRows read_recorded_rows(const std::filesystem::path& path, const StreamInfo& stream,
                             RecordedFrames& frames, std::uint64_t limit) {
  constexpr std::string_view kJsonStart = "{\"frame\": ";
  const bool has_bands = stream.attributes.contains(kBandsAttribute);
  std::ifstream file(path, std::ios::binary);
  WholeRows rows;
  std::uint64_t position = 0;
  for (std::string line; rows.count < limit && std::getline(file, line) && !file.eof();) {
    const bool is_header = position == 0 && line.starts_with("frame,");
    position += line.size() + 1;
    if (is_header) continue;
    std::uint64_t id = 0;
    const char* start = line.data() + (line.starts_with(kJsonStart) ? kJsonStart.size() : 0);
    const auto [after, error] = std::from_chars(start, line.data() + line.size(), id);
    if (error != std::errc() || *after != ',') {
      throw_bad_file(
          path, fmt::format("cannot be taken up again, as row {} has no frame ID; move it", rows.count + 1));
    }
    std::uint32_t missing_bands = 0;
    if (has_bands)
      std::from_chars(&line[line.find_last_of(", ") + 1], line.data() + line.size(), missing_bands);
    add_recorded(frames, stream, {id, 1}, missing_bands);
    rows = {rows.count + 1, position, id, id == rows.last_frame ? rows.rows_of_last_frame + 1 : 1};
  }
  return rows;
}

}  // namespace framewire
