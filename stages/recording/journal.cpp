#include "stages/recording/journal.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <fstream>
#include <sstream>

#include "pipeline/base/core/text.h"
#include "stages/formats/output_file.h"
#include "stages/recording/bookmark.h"
#include "stages/recording/recorded_rows.h"

namespace framewire {

std::filesystem::path Journal::path_beside(const std::filesystem::path& first_part) {
  return Bookmark::path_beside(first_part).string() + "-ids";
}

std::uint64_t Journal::read_lines(const std::function<void(Range, const std::string&)>& visit) const {
  std::ifstream file(path_, std::ios::binary);
  std::uint64_t whole_bytes = 0;
  for (std::string line; std::getline(file, line) && !file.eof(); whole_bytes += line.size() + 1) {
    Range ids;
    std::string fate;
    if (!(std::istringstream(line) >> ids.first >> ids.count >> fate)) break;
    visit(ids, fate);
  }
  return whole_bytes;
}

void Journal::read(const StreamInfo& stream, RecordedFrames& frames) const {
  if (!std::ifstream(path_)) return;
  const std::uint64_t whole_bytes = read_lines([&](Range ids, const std::string& fate) {
    if (!fate.starts_with('=')) {
      add_recorded(frames, stream, ids, static_cast<std::uint32_t>(parse_integer(fate).value_or(0)));
    } else if (needs_every_id(stream)) {
      entry_for_reason(frames.dropped, plain_reason(fate.substr(1))).insert(ids);
    }
  });
  std::filesystem::resize_file(path_, whole_bytes);
}

void Journal::read_drops(std::uint64_t id, const GapVisitor& visit) const {
  read_lines([&](Range ids, const std::string& fate) {
    if (fate.starts_with('=') && ids.first >= id) visit({ids, plain_reason(fate.substr(1))});
  });
}

void Journal::add_part(const RecordedFrames& frames) {
  std::string lines;
  const auto add = [&](const RangeSet& set, std::uint32_t missing_bands) {
    for (const Range& ids : set.ranges())
      lines += fmt::format("{} {} {}\n", ids.first, ids.count, missing_bands);
  };
  add(frames.ids, 0);
  for (const auto& [missing_bands, ids] : frames.incomplete) add(ids, missing_bands);
  append(lines);
  if (fd_ && ::fdatasync(fd_.get()) != 0) throw_cannot_write(path_, errno);
}

void Journal::add_drop(Range ids, const std::string& reason) {
  append(fmt::format("{} {} ={}\n", ids.first, ids.count, plain_reason(reason)));
}

void Journal::append(const std::string& lines) {
  if (!fd_) fd_ = UniqueFd(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  errno = fd_ ? ENOSPC : errno;
  if (!fd_ || ::write(fd_.get(), lines.data(), lines.size()) != std::ssize(lines))
    throw_cannot_write(path_, errno);
}

}  // namespace framewire
