#include "stages/formats/hdf5/find_datasets.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/file_list.h"
#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/series.h"
#include "stages/formats/hdf5/skeleton.h"
#include "stages/formats/hdf5/storage.h"

namespace framewire::hdf5 {
namespace {

constexpr std::size_t kDeepestGroup = 32;
constexpr std::size_t kMostListed = 12;

struct Candidate {
  std::string name;
  FrameFormat array;
  bool is_signal = false;
};

/// Every array of numbers under a group, each once however many links lead to it.
class Search {
 public:
  Search(hid_t file, const std::string& group) : file_(file) {
    visit(group, false, 0);
    // Those of one axis are angles, times and the like, unless they are the bulk of the file.
    std::size_t largest_image = 0;
    for (const Candidate& one : candidates)
      largest_image = std::max(largest_image, one.array.shape.size() > 1 ? one.array.elements() : 0);
    std::erase_if(candidates, [&](const Candidate& one) {
      return one.array.shape.size() == 1 && one.array.elements() <= largest_image;
    });
  }

  std::string listing() const {
    if (candidates.empty()) return "it has no array of numbers";
    std::vector<std::string> entries;
    std::string faulty;
    for (std::size_t i = 0; i < std::min(candidates.size(), kMostListed); ++i) {
      const std::string& name = candidates[i].name;
      // The first is told of all the same, as it may be the very frames.
      if (const std::string fault = fault_of(name); fault.empty()) {
        entries.push_back(fmt::format("{} ({})", name, to_string(candidates[i].array)));
      } else if (faulty.empty()) {
        faulty = "it " + fault;
      }
    }
    if (entries.empty()) return faulty;
    if (candidates.size() > kMostListed)
      entries.push_back(fmt::format("{} more", candidates.size() - kMostListed));
    return "set 'dataset' to one of " + join(entries, ", ") + (faulty.empty() ? "" : ". Also, " + faulty);
  }

  std::vector<Candidate> candidates;
  /// What the first link that leads nowhere would have said.
  std::string broken_link;
  /// The first array that might be frames, but for its type.
  std::string unreadable;

 private:
  /// Why a dataset cannot be read whole, or nothing.
  std::string fault_of(const std::string& name) const try {
    Storage storage{.fills_unwritten = true};
    return check_storage(find_object(file_, name).get(), name, storage).why;
  } catch (const InUse&) {
    return {};
  } catch (const InputError& error) {
    return error.what();
  }

  void visit(const std::string& name, bool is_signal, std::size_t depth) {
    Id object;
    try {
      object = find_object(file_, name);
    } catch (const InputError& error) {
      if (broken_link.empty()) broken_link = error.what();
    }
    if (!object || depth > kDeepestGroup) return;
    const auto [seen, is_new] =
        seen_.try_emplace({weakly_canonical(file_of(object.get())), address_of(object.get())}, name);
    if (is_dataset(object)) {
      if (is_new) add(name, object.get());
      const auto candidate = std::ranges::find(candidates, seen->second, &Candidate::name);
      // Older NeXus marks the dataset itself.
      if (candidate != candidates.end())
        candidate->is_signal |= is_signal || attribute_text(object.get(), "signal") == "1";
    } else if (is_new) {
      const auto signal = attribute_text(object.get(), "signal");
      for (const std::string& member : members_of(object.get()))
        visit(name_in(name, member), member == signal, depth + 1);
    }
  }

  void add(const std::string& name, hid_t dataset) {
    const auto type = element_type_of(dataset);
    Shape shape = shape_of(dataset);
    if (!type && shape.size() > 1 && unreadable.empty() &&
        H5Tget_class(owned(H5Dget_type(dataset)).get()) != H5T_STRING)
      unreadable = name;
    if (type && !shape.empty() && (shape.size() > 1 || shape[0] > 1))
      candidates.push_back({name, {std::move(shape), type->dtype}});
  }

  hid_t file_;
  std::map<std::pair<std::filesystem::path, std::uint64_t>, std::string> seen_;
};

/// Where NeXus's `default` and `signal` attributes lead from a group.
std::optional<std::string> nexus_default(hid_t file, std::string name) {
  for (std::size_t depth = 0; depth < kDeepestGroup; ++depth) {
    const Id object = find_object(file, name);
    if (!object) break;
    if (is_dataset(object)) return name;
    auto next = attribute_text(object.get(), "signal");
    if (!next) next = attribute_text(object.get(), "default");
    if (!next) break;
    name = name_in(name, *next);
  }
  return std::nullopt;
}

Candidate only_dataset_in(hid_t file, const std::string& group) {
  const Search search(file, group);
  const auto& candidates = search.candidates;
  // What is missing may be the very frames.
  if (!search.broken_link.empty())
    throw InputError(search.broken_link + (candidates.empty() ? "" : ", or " + search.listing()));
  if (std::ranges::count_if(candidates, &Candidate::is_signal) == 1)
    return *std::ranges::find_if(candidates, &Candidate::is_signal);
  if (!search.unreadable.empty()) {
    throw InputError(fmt::format("has elements of no known type in '{}', which may be the frames; {}",
                                 search.unreadable, search.listing()));
  }
  if (candidates.size() == 1) return candidates.front();
  if (candidates.empty())
    throw InputError(fmt::format("holds no frames: '{}' has no array of numbers", group));
  throw InputError("has several datasets that could be the frames; " + search.listing());
}

std::vector<std::string> datasets_matching(hid_t file, const std::string& pattern) {
  const std::size_t last = pattern.rfind('/') + 1;
  const Id group = find_object(file, pattern.substr(0, last));
  std::vector<std::string> names;
  for (const std::string& member : group ? members_of(group.get()) : std::vector<std::string>()) {
    const std::string name = pattern.substr(0, last) + member;
    if (::fnmatch(&pattern[last], member.c_str(), 0) != 0) continue;
    // A link that leads nowhere is where a series ends.
    if (const Id object = find_if_readable(file, name); !object || is_dataset(object)) names.push_back(name);
  }
  return names;
}

/// Unlike an Eiger's, numbered datasets may as well be channels or detectors.
void warn_of_siblings(hid_t file, const std::string& chosen) {
  const std::string stem = chosen.substr(0, chosen.find_last_not_of("0123456789") + 1);
  if (stem == chosen || has_wildcards(stem) || datasets_matching(file, stem + "[0-9]*").size() < 2) return;
  log::sparingly(fmt::format("of '{}' only '{}' is read; for its numbered siblings too, set 'dataset: {}*'",
                             file_of(file).string(), chosen, stem));
}

/// Its signal is one column, which would pass for a single frame.
bool is_recorded_table(hid_t file) {
  return find_if_readable(file, "/entry/framewire") && find_if_readable(file, kIdsName) &&
         !find_object(file, kFramesName);
}

FoundDatasets frames_in_group(hid_t file, const std::string& group) {
  if (is_recorded_table(file))
    throw InputError(
        "is a recording of a table, and holds no frames; read that with h5py, or set 'dataset' to a column");
  auto chosen = nexus_default(file, group);
  bool is_guess = false;
  if (!chosen) {
    if (auto series = find_series(file, group); !series.empty()) return {std::move(series)};
    const Candidate only = only_dataset_in(file, group);
    chosen = only.name;
    is_guess = !only.is_signal;
  }
  // A detector may call the first of a series its signal.
  if (is_numbered_data(member_of(*chosen))) {
    if (auto series = find_series(file, group_of(*chosen)); !series.empty()) return {std::move(series)};
  }
  warn_of_siblings(file, *chosen);
  return {{*chosen}, is_guess};
}

}  // namespace

FoundDatasets find_datasets(hid_t file, const std::string& wanted) {
  const std::string name = name_in("/", wanted);
  if (const Id object = find_object(file, name))
    return is_dataset(object) ? FoundDatasets{{name}} : frames_in_group(file, name);
  auto names = has_wildcards(name) ? datasets_matching(file, name) : std::vector<std::string>();
  if (names.empty())
    throw InputError(fmt::format("has no dataset '{}'; {}", name, Search(file, "/").listing()));
  return {std::move(names)};
}

}  // namespace framewire::hdf5
