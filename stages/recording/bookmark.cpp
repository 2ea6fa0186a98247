#include "stages/recording/bookmark.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "stages/formats/output_file.h"

namespace framewire {
namespace {

constexpr int kBookmarkVersion = 1;

std::string as_hex(std::uint64_t number) { return fmt::format("{:016x}", number); }
std::string identity_text(const StreamInfo& stream) {
  return as_hex(stream.identity[0]) + as_hex(stream.identity[1]);
}

std::string this_boot() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

/// Of a fixed length.
std::string tail_of(const Bookmark& bookmark) {
  return fmt::format(",\"state\":{},\"committed\":{:<20}}}\n", static_cast<int>(bookmark.state),
                     bookmark.committed);
}

}  // namespace

std::filesystem::path Bookmark::path_beside(const std::filesystem::path& first_part) {
  return first_part.parent_path() / ("." + first_part.filename().string() + ".resume");
}

std::optional<Bookmark> Bookmark::load(const std::filesystem::path& path) try {
  std::ifstream file(path);
  if (!file) return std::nullopt;
  const auto json = nlohmann::json::parse(file);
  if (json.at("version") != kBookmarkVersion) return std::nullopt;
  Bookmark bookmark{.identity = json.at("identity"),
                    .format = json.at("format"),
                    .recipe = json.at("recipe"),
                    .maps = json.value("maps", TextMap()),
                    .bands = json.value("bands", TextMap()),
                    .started_ns = json.at("started_ns"),
                    .earlier_that_second = json.at("earlier_that_second"),
                    .parts = json.at("parts"),
                    .last_part_is_full = json.value("last_part_is_full", false),
                    .floor = json.at("floor"),
                    .samples = json.at("samples"),
                    .cut_parts = json.value("cut_parts", std::set<std::uint64_t>()),
                    .renaming = json.value("renaming", false),
                    .boot = json.value("boot", ""),
                    .state = json.value("state", State::open),
                    .committed = json.value("committed", std::uint64_t{0})};
  if (json.contains("steps")) bookmark.steps = json["steps"].get<std::string>();
  if (json.contains("frames")) bookmark.frames = json["frames"].get<std::uint64_t>();
  return bookmark;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

void Bookmark::sign(const StreamInfo& stream) {
  identity = identity_text(stream);
  format = stream.step_input;
  recipe = as_hex(stream.recipe);
  steps = as_hex(stream.steps);
  maps.merge(attributes_under(stream.attributes, kMapPrefix));
  bands.merge(attributes_under(stream.attributes, kBandPrefix));
  started_ns = stream.started_ns;
  earlier_that_second = stream.earlier_that_second;
  boot = this_boot();
}

bool Bookmark::is_of(const StreamInfo& stream) const {
  return format == stream.step_input &&
         (identity == identity_text(stream) ||
          share_bands(bands, attributes_under(stream.attributes, kBandPrefix)));
}

std::optional<std::string> Bookmark::change_in(const StreamInfo& stream) const {
  for (const auto& [name, hash] : attributes_under(stream.attributes, kMapPrefix)) {
    if (maps.contains(name) && maps.at(name) != hash) return fmt::format("the map '{}' has", name);
  }
  if (!steps)
    return recipe == as_hex(stream.recipe) ? std::nullopt : std::optional("the steps or their maps have");
  return *steps == as_hex(stream.steps) ? std::nullopt : std::optional("the steps have");
}

bool Bookmark::outlived_its_host() const {
  return state == State::open && !boot.empty() && boot != this_boot();
}

void BookmarkFile::save(const std::filesystem::path& path, const Bookmark& bookmark) {
  const nlohmann::ordered_json json{{"version", kBookmarkVersion},
                                    {"identity", bookmark.identity},
                                    {"format", bookmark.format},
                                    {"recipe", bookmark.recipe},
                                    {"steps", bookmark.steps.value()},
                                    {"maps", bookmark.maps},
                                    {"bands", bookmark.bands},
                                    {"started_ns", bookmark.started_ns},
                                    {"earlier_that_second", bookmark.earlier_that_second},
                                    {"floor", bookmark.floor},
                                    {"frames", bookmark.frames.value()},
                                    {"parts", bookmark.parts},
                                    {"last_part_is_full", bookmark.last_part_is_full},
                                    {"samples", bookmark.samples},
                                    {"cut_parts", bookmark.cut_parts},
                                    {"renaming", bookmark.renaming},
                                    {"boot", bookmark.boot}};
  std::string text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.pop_back();
  replace_small_file(path, text + tail_of(bookmark), false);
  path_ = path;
  tail_at_ = text.size();
  fd_ = UniqueFd(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd_) throw_cannot_write(path, errno);
}

void BookmarkFile::update(const Bookmark& bookmark) {
  if (!fd_) return;
  const std::string tail = tail_of(bookmark);
  if (::pwrite(fd_.get(), tail.data(), tail.size(), static_cast<off_t>(tail_at_)) < 0)
    throw_cannot_write(path_, errno);
}

}  // namespace framewire
