#include "stages/formats/tiff/plane_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

class SetLister {
 public:
  SetLister(const OmeSet& set, const std::filesystem::path& named, InputWatch& watch)
      : set_(set), named_(named), watch_(watch), members_(set.files.size()) {
    list_.files = set.files;
  }

  PlaneList list() && {
    try {
      for (const OmeImage& image : set_.images) add_image(image);
      for (std::size_t file = 0; file < members_.size(); ++file) add_undeclared(file);
    } catch (const InputError& error) {
      if (list_.entries.empty()) throw;
      list_.shortfall = error.what();
    }
    if (list_.entries.empty())
      throw_bad_set(named_, "has OME-XML that names only thumbnails; export it again");
    return std::move(list_);
  }

 private:
  struct Member {
    PageList list;
    std::vector<bool> declared;
  };

  Member& member(std::size_t file) {
    if (members_[file]) return *members_[file];
    const std::filesystem::path& path = set_.files[file];
    if (std::error_code error; !is_regular_file(path, error)) {
      throw_bad_set(
          named_, fmt::format("is of an OME-TIFF set that lacks '{}'; fetch that", printable(path.string())));
    }
    watch_.add(path, InputWatch::Kind::plain);
    TiffInput input{InputFile(path)};
    PageList pages = list_pages(input);
    if (list_.format.shape.empty()) list_.format = pages.format;
    if (pages.format != list_.format) {
      throw_bad_set(named_,
                    fmt::format("is of an OME-TIFF set with frames of {}, and of {} in '{}'; save them apart",
                                to_string(list_.format), to_string(pages.format), path.string()));
    }
    const std::size_t count = pages.pages.size();
    most_entries_ += count;
    return members_[file].emplace(Member{std::move(pages), std::vector<bool>(count)});
  }

  void add_image(const OmeImage& image) {
    // Some programs count places from 1, so they tell of a gap only if pages are too few.
    std::uint64_t declared = 0;
    for (const OmeRun& run : image.runs) declared += run.directories.value_or(0);
    std::uint64_t found = 0;
    for (const OmeRun& run : image.runs) {
      if (found == image.pages || (declared < image.pages && run.place > found)) break;
      const std::uint64_t count = run.directories.value_or(member(run.file).list.directories);
      add_run(run, std::min(count, image.pages - found));
      found += std::min(count, image.pages - found);
    }
    if (found < image.pages) {
      throw_bad_set(
          named_,
          fmt::format("has OME-XML that declares an image of {} planes, and lacks plane {}; export it again",
                      image.pages, found + 1));
    }
  }

  void add_run(const OmeRun& run, std::uint64_t count) {
    auto& [pages, declared] = member(run.file);
    const std::uint64_t end = run.first_directory + count;
    // Micro-Manager lets one page stand for others that it skipped, but names each of those.
    ++most_entries_;
    for (auto page = std::ranges::lower_bound(pages.pages, run.first_directory, {}, &ListedPage::number);
         page != pages.pages.end() && page->number < end; ++page) {
      if (list_.entries.size() == most_entries_)
        throw_bad_set(named_, "has OME-XML that names the same pages again and again; export it again");
      list_.add(run.file, *page);
      declared[page - pages.pages.begin()] = true;
    }
    if (end <= pages.directories) return;
    if (!pages.shortfall.empty()) throw InputError(pages.shortfall);
    throw_bad_set(named_, fmt::format("has OME-XML that names page {} of '{}', which has {}; export it again",
                                      end, set_.files[run.file].filename().string(), pages.directories));
  }

  /// Pages that were added later, by a program that left the XML as it was.
  void add_undeclared(std::size_t file) {
    const auto& [pages, declared] = member(file);
    for (std::size_t i = 0; i < declared.size(); ++i) {
      if (!declared[i]) list_.add(file, pages.pages[i]);
    }
    if (!declared.back() && !pages.shortfall.empty()) throw InputError(pages.shortfall);
  }

  const OmeSet& set_;
  const std::filesystem::path& named_;
  InputWatch& watch_;
  std::vector<std::optional<Member>> members_;
  PlaneList list_;
  std::size_t most_entries_ = 0;
};

}  // namespace

PlaneList planes_of_file(TiffInput& input) {
  const PageList pages = list_pages(input);
  PlaneList list{.format = pages.format,
                 .rule = pages.rule,
                 .files = {input.file().path()},
                 .shortfall = pages.shortfall};
  for (const ListedPage& page : pages.pages) list.add(0, page);
  return list;
}

PlaneList planes_of_set(const OmeSet& set, const std::filesystem::path& named, InputWatch& watch) {
  return SetLister(set, named, watch).list();
}

}  // namespace framewire
