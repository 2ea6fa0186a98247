#include "stages/formats/hdf5/glob.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "pipeline/base/core/text.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& file) {
  std::error_code error;
  return weakly_canonical(file, error);
}

/// The datasets that one file's frames come from.
class TakenDatasets {
 public:
  explicit TakenDatasets(const Sources& sources) {
    for (const UsedDataset& one : sources.datasets)
      is_whole_[real_path(one.file)][one.address] |= one.is_whole;
  }

  /// Whether nothing is left out of those in the other file, nor of the frames that it would give itself.
  bool include(const Sources& other) {
    const auto has = [&](const UsedDataset& own) {
      const auto& taken = is_whole_[real_path(own.file)];
      const auto found = taken.find(own.address);
      return own.is_virtual || (found != taken.end() && (found->second || !own.is_whole));
    };
    return std::ranges::all_of(is_whole_[real_path(other.files.front())] | std::views::values,
                               std::identity()) &&
           std::ranges::all_of(other.datasets, has);
  }

 private:
  /// By file and address.
  std::map<fs::path, std::map<std::uint64_t, bool>> is_whole_;
};

/// For each file, the places of those that it takes frames from.
std::vector<std::vector<std::size_t>> links_among(const std::vector<Sources>& matched) {
  std::multimap<fs::path, std::size_t> places;
  for (std::size_t i = 0; i < matched.size(); ++i) places.emplace(real_path(matched[i].files.front()), i);
  std::vector<std::vector<std::size_t>> links(matched.size());
  for (std::size_t i = 0; i < matched.size(); ++i) {
    const fs::path own = real_path(matched[i].files.front());
    for (const fs::path& file : matched[i].files | std::views::drop(1)) {
      const auto [first, end] = places.equal_range(real_path(file));
      for (auto place = first; place != end && place->first != own; ++place)
        links[i].push_back(place->second);
    }
    std::ranges::sort(links[i]);
  }
  return links;
}

/// Files are known by their places in the glob.
class LinkedFiles {
 public:
  explicit LinkedFiles(const std::vector<Sources>& matched)
      : matched_(matched), links_(links_among(matched)), is_linked_(matched.size()), takers_(matched.size()) {
    for (const std::size_t place : links_ | std::views::join) is_linked_[place] = true;
    for (std::size_t place = 0; place < matched.size(); ++place) {
      if (!is_linked_[place] && !links_[place].empty()) take_sources(place);
    }
  }

  std::vector<std::size_t> to_read() const {
    std::map<std::size_t, std::size_t> in_order;
    for (std::size_t place = 0; place < matched_.size(); ++place) {
      if (!takers_[place]) in_order[place_of_frames(place)] = place;
    }
    const auto places = in_order | std::views::values;
    return {places.begin(), places.end()};
  }

 private:
  void take_sources(std::size_t taker) {
    TakenDatasets taken(matched_[taker]);
    for (const std::size_t place : links_[taker]) {
      if (!taken.include(matched_[place]))
        refuse(taker,
               fmt::format("takes frames from '{}', which the glob matches too, but not all that it has",
                           name(place)));
      if (const std::size_t other = takers_[place].value_or(taker); other != taker)
        refuse(taker, fmt::format("takes the frames of '{}', and so does '{}'", name(place), name(other)));
      takers_[place] = taker;
    }
  }

  /// That of the first file that holds any of them. Throws if others' frames come between.
  std::size_t place_of_frames(std::size_t file) const {
    std::vector<std::size_t> holders;
    std::ranges::copy_if(links_[file], std::back_inserter(holders),
                         [&](std::size_t place) { return takers_[place] == file && links_[place].empty(); });
    if (holders.empty()) return file;
    const auto is_own = [&](const UsedDataset& one) { return !one.is_virtual && one.file == name(file); };
    if (std::ranges::any_of(matched_[file].datasets, is_own))
      holders.insert(std::ranges::lower_bound(holders, file), file);
    for (std::size_t place = holders.front(); place < holders.back(); ++place) {
      if (is_linked_[place] || !links_[place].empty()) continue;
      refuse(file, fmt::format("takes the frames of '{}' and '{}', but not of '{}' between them",
                               name(holders.front()), name(holders.back()), name(place)));
    }
    return holders.front();
  }

  std::string name(std::size_t place) const { return matched_[place].files.front(); }

  [[noreturn]] void refuse(std::size_t taker, const std::string& what) const {
    throw_bad_file(name(taker), what + "; name this file alone, or use a glob that leaves it out");
  }

  const std::vector<Sources>& matched_;
  std::vector<std::vector<std::size_t>> links_;
  std::vector<bool> is_linked_;
  /// For each file, the one that is read instead.
  std::vector<std::optional<std::size_t>> takers_;
};

/// What is left of a name without its numbering.
std::string unnumbered(std::string name) {
  std::erase_if(name, [](char letter) {
    return std::string_view("0123456789_-. ").find(letter) != std::string_view::npos;
  });
  return name;
}

/// The same, without the parts that are named after the file.
std::vector<std::string> impersonal_name(const Sources& one) {
  std::vector<std::string> parts = split(unnumbered(one.name), '/');
  std::ranges::replace(parts, unnumbered(one.files.front().stem()), std::string());
  return parts;
}

}  // namespace

std::vector<Sources> each_frame_once(std::vector<Sources> matched) {
  if (std::ranges::all_of(matched, [](const Sources& one) { return one.files.size() == 1; })) return matched;
  const LinkedFiles files(matched);
  std::vector<Sources> kept;
  for (const std::size_t place : files.to_read()) kept.push_back(std::move(matched[place]));
  return kept;
}

void check_like_names(const std::vector<Sources>& matched) {
  const auto guessed = std::ranges::find_if(matched, &Sources::is_guess);
  if (guessed == matched.end()) return;
  for (const Sources& other : matched) {
    if (other.name.empty() || unnumbered(other.name) == unnumbered(guessed->name) ||
        impersonal_name(other) == impersonal_name(*guessed))
      continue;
    throw_bad_file(other.files.front(),
                   fmt::format("would give '{}', and '{}' would give '{}', which may be something else; use "
                               "a glob that leaves one out, or set 'dataset: /' to join them all the same",
                               other.name, guessed->files.front().string(), guessed->name));
  }
}

}  // namespace framewire::hdf5
