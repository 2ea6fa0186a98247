#include "stages/sinks/bookmark.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "pipeline/core/fingerprint.h"
#include "pipeline/core/log.h"
#include "stages/formats/input_file.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

constexpr int kBookmarkVersion = 1;

fs::path bookmark_of(const fs::path& first_part) {
  return first_part.parent_path() / ("." + first_part.filename().string() + ".resume");
}

std::string identity_text(const StreamInfo& stream) {
  return fmt::format("{:016x}{:016x}", stream.identity[0], stream.identity[1]);
}

}  // namespace

Bookmark::Bookmark(OutputPath path, StreamInfo stream) : path_(std::move(path)), stream_(std::move(stream)) {
  if (!stream_.resumable || adopt(bookmark_of(path_of_part(0)))) return;
  for (const fs::path& other : path_.existing_at_other_times(stream_, bookmark_of)) {
    if (adopt(other)) return;
  }
}

bool Bookmark::adopt(const fs::path& bookmark) try {
  std::ifstream file(bookmark);
  if (!file) return false;
  const auto json = nlohmann::json::parse(file);
  if (json.at("version") != kBookmarkVersion || json.at("identity") != identity_text(stream_) ||
      json.at("format") != to_string(stream_.format)) {
    return false;
  }
  if (json.at("recipe") != fmt::format("{:016x}", stream_.recipe)) {
    // A source that still has every frame can begin again, and the recording will be of one kind.
    if (!stream_.continued) return false;
    log::sparingly(
        fmt::format("the steps or their maps have changed since '{}' was written; the rest of that "
                    "recording is processed the new way",
                    bookmark.string()));
  }
  samples_ = json.at("samples");
  floor_ = json.at("floor");
  stream_.started_ns = json.at("started_ns");
  stream_.earlier_that_second = json.at("earlier_that_second");
  parts_ = json.at("parts");
  return on_disk_ = true;
} catch (const nlohmann::json::exception&) {
  return false;
}

void Bookmark::claim(std::uint64_t part, std::uint64_t floor, const std::vector<fs::path>& files,
                     bool overwrite) {
  std::error_code error;
  for (const fs::path& file : files) {
    if (fs::is_other(file, error) || (!overwrite && fs::exists(fs::symlink_status(file, error)))) return;
  }
  // In this order, so that whenever the process dies, no bookmark points at another stream's frames.
  if (part == 0) remove();
  if (!stream_.resumable || (part > 0 && !on_disk_)) return;
  for (const fs::path& file : files) fs::resize_file(file, 0, error);
  parts_ = part + 1;
  floor_ = floor;
  samples_.clear();
  write();
}

Bookmark::Digest Bookmark::digest_of(const Sample& sample) {
  std::string bytes(std::min<std::uint64_t>(sample.bytes.count, 4 * kKiB), '\0');
  bytes.resize(sample.file->read_at(sample.bytes.first, std::as_writable_bytes(std::span(bytes))));
  return {sample.bytes.first, bytes.size(), Fingerprint().add(bytes).value()[0]};
}

void Bookmark::vouch(const std::vector<Sample>& samples) {
  if (!on_disk_) return;
  samples_.clear();
  for (const Sample& sample : samples) samples_.push_back(digest_of(sample));
  write();
}

void Bookmark::verify(std::size_t index, OutputFile& file) const {
  if (file.size() == 0 || index >= samples_.size()) return;
  const Digest& digest = samples_[index];
  if (digest_of({&file, {digest[0], digest[1]}}) != digest)
    throw_bad_file(file.path(), "is not the recording that was begun there; move it");
}

void Bookmark::write() {
  const nlohmann::ordered_json json{{"version", kBookmarkVersion},
                                    {"identity", identity_text(stream_)},
                                    {"format", to_string(stream_.format)},
                                    {"recipe", fmt::format("{:016x}", stream_.recipe)},
                                    {"started_ns", stream_.started_ns},
                                    {"earlier_that_second", stream_.earlier_that_second},
                                    {"floor", floor_},
                                    {"parts", parts_},
                                    {"samples", samples_}};
  const fs::path bookmark = bookmark_of(path_of_part(0));
  const fs::path draft = bookmark.string() + "~";
  std::error_code error;
  fs::create_directories(bookmark.parent_path(), error);
  const bool written = static_cast<bool>(std::ofstream(draft) << json.dump() << '\n' << std::flush);
  if (written) fs::rename(draft, bookmark, error);
  const bool had_one = std::exchange(on_disk_, written && !error);
  if (on_disk_) return;
  const std::string message = fmt::format("cannot write '{}': {}", bookmark.string(), errno_text(errno));
  fs::remove(draft, error);
  // By the old one, a restart would take acknowledged frames for a torn tail.
  if (had_one)
    throw RunError(message + "; free some space or write to another disk. Frames recorded so far are kept");
  log::sparingly(message + "; the recording cannot be taken up again after a crash");
}

void Bookmark::remove() const {
  std::error_code error;
  fs::remove(bookmark_of(path_of_part(0)), error);
}

std::vector<FileUse> recording_files(
    const StepConfig& config, const StreamInfo* stream,
    const std::function<std::vector<fs::path>(const fs::path&)>& with_companions) {
  const auto pattern = config.options.find<OutputPath>("path");
  if (!pattern) return {};
  const std::vector<fs::path> parts =
      blaming_key("path", [&] { return pattern->first_and_existing(stream); });
  if (parts.empty()) return {};
  // Before a stream has come, any bookmark may turn out to be its own.
  std::error_code error;
  const bool resumes = stream != nullptr ? Bookmark(*pattern, *stream).parts() > 0
                                         : fs::exists(bookmark_of(parts.front()), error);
  if (stream != nullptr && stream->continued && !resumes && fs::is_regular_file(parts.front(), error)) {
    throw KeyError("path",
                   fmt::format("the sender goes on with a stream whose start it no longer has, and '{}' "
                               "is not that stream's unfinished recording; move the file, or begin anew",
                               parts.front().string()));
  }
  const bool may_exist = resumes || config.options.get<bool>("overwrite");
  std::vector<FileUse> files;
  for (const fs::path& part : parts) {
    for (fs::path& file : with_companions(part))
      files.push_back(
          {"path", std::move(file), may_exist ? FileUse::Access::replace : FileUse::Access::create});
  }
  return files;
}

}  // namespace framewire
