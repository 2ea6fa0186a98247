#include "stages/formats/tiff/page_list.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"
#include "stages/formats/detector_header.h"
#include "stages/formats/tiff/description.h"
#include "stages/formats/tiff/directory.h"
#include "stages/formats/tiff/page.h"

namespace framewire {
namespace {

constexpr std::size_t kPagesPerHandle = 1 << 12;
/// MetaMorph's UIC2, which has a value for each plane.
constexpr std::uint16_t kMetaMorphPlanesTag = 33629;

class PageLister {
 public:
  explicit PageLister(TiffInput& input) : input_(input), file_(input.file()) {}

  PageList list() && {
    const TiffDirectory first(file_);
    if (!input_.open()) throw_unreadable();
    try {
      do {
        const auto kind = input_.field<std::uint32_t>(TIFFTAG_SUBFILETYPE);
        if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) add_page();
        ++list_.directories;
      } while (next_directory());
      end_series();
    } catch (const InputError& error) {
      if (list_.pages.empty() || in_circle_) throw;
      add_unlisted();
      list_.shortfall = error.what();
    }
    if (list_.pages.empty()) throw_bad_file(file_.path(), "holds only thumbnails");
    if (list_.shortfall.empty()) list_.shortfall = cut_description_;
    return std::move(list_);
  }

 private:
  /// Planes that a page has declared, and those found so far.
  struct Series {
    std::size_t first_page = 0;
    std::uint64_t planes = 0;
    std::uint64_t found = 0;
    std::uint64_t page_planes = 1;
    std::optional<TiffPage::Extent> run{};
  };

  [[noreturn]] void throw_unreadable() const {
    throw FileCutShort(file_.path(), fmt::format("page {} is cut off or damaged (libtiff: {})",
                                                 list_.pages.size() + 1, take_tiff_error()));
  }

  bool next_directory() {
    const std::uint64_t current = TIFFCurrentDirOffset(input_.get());
    if (TIFFLastDirectory(input_.get()) != 0) {
      // libtiff takes a link that is cut off for the end.
      if (TiffDirectory(file_, current).link() != 0) throw_unreadable();
      return false;
    }
    if (list_.directories % kPagesPerHandle == 0) {
      // Directories that link in a long circle would escape libtiff's own check.
      constexpr std::uint64_t kLeastDirectoryBytes = 30;
      in_circle_ = list_.directories > file_.size() / kLeastDirectoryBytes;
      if (in_circle_) throw_bad_file(file_.path(), "has pages that link in a circle; export it again");
      if (!input_.open_at(current)) throw_unreadable();
    }
    if (TIFFReadDirectory(input_.get()) == 0) throw_unreadable();
    return true;
  }

  void add_page() {
    const TiffPage page(input_);
    if (list_.pages.empty()) list_.format = page.format();
    if (page.format() != list_.format) {
      throw_bad_file(file_.path(),
                     fmt::format("has pages that differ: page 1 is {} and page {} is {}; save them apart",
                                 to_string(list_.format), list_.pages.size() + 1, to_string(page.format())));
    }
    const DeclaredStack declared = list_.pages.empty() ? describe_file(page) : describe_later(page);
    if (declared.planes > 0) begin_series(page, declared);
    const std::uint64_t whole = page.whole_planes();
    const std::size_t number = list_.pages.size() + 1;
    if (whole > 0) list_.pages.push_back({TIFFCurrentDirOffset(input_.get()), list_.directories, whole});
    series_.found += whole;
    if (whole < page.planes()) throw FileCutShort(file_.path(), fmt::format("page {} lacks pixels", number));
    if (declared.one_page) add_unlisted();
  }

  DeclaredStack describe_file(const TiffPage& page) {
    const TiffDirectory directory(file_, TIFFCurrentDirOffset(input_.get()));
    std::string header = fmt::format("{}\n{}\n{}", input_.text(TIFFTAG_MAKE), input_.text(TIFFTAG_MODEL),
                                     input_.text(TIFFTAG_SOFTWARE));
    DeclaredStack declared{directory.count(kMetaMorphPlanesTag)};
    try {
      for (const std::string& text : directory.descriptions(16 * kMiB)) {
        // OME-XML has the last word on what a file holds.
        if (is_ome_xml(text)) {
          trusts_descriptions_ = false;
          return {};
        }
        header += "\n" + text;
        if (declared.planes <= 1) declared = imagej_stack(text);
        if (declared.planes == 0) declared = shaped_stack(text, page.format().elements(), page.planes());
      }
    } catch (const FileCutShort& cut) {
      cut_description_ = cut.what();
    }
    list_.rule = rule_of_detector(header, page.format().dtype);
    return declared;
  }

  DeclaredStack describe_later(const TiffPage& page) const {
    if (!trusts_descriptions_) return {};
    return shaped_stack(input_.text(TIFFTAG_IMAGEDESCRIPTION), page.format().elements(), page.planes());
  }

  void begin_series(const TiffPage& page, const DeclaredStack& declared) {
    add_unlisted();
    // A program has copied one description to every page.
    if (series_.found < series_.planes && declared.planes <= series_.planes) {
      trusts_descriptions_ = false;
      return;
    }
    end_series();
    if (declared.planes <= page.planes()) return;
    series_ = {list_.pages.size(), declared.planes, 0, page.planes(), page.run()};
    if (!series_.run) return;
    // Pixels do not run on through a directory.
    const std::uint64_t bytes = element_count({declared.planes / page.planes(), series_.run->bytes});
    const std::uint64_t own = TIFFCurrentDirOffset(input_.get());
    for (const std::uint64_t directory : {own, TiffDirectory(file_, own).link()}) {
      if (series_.run && directory > series_.run->offset && directory - series_.run->offset < bytes)
        series_.run.reset();
    }
  }

  /// Some stacks list only their first page, and others lose the rest of the list when they are cut.
  void add_unlisted() {
    if (series_.found >= series_.planes || !series_.run) return;
    const std::uint64_t present =
        std::min(series_.planes / series_.page_planes, file_.rest(series_.run->offset) / series_.run->bytes) *
        series_.page_planes;
    if (present <= series_.found) return;
    list_.pages.resize(series_.first_page + 1);
    list_.pages.back().planes = series_.found = present;
  }

  void end_series() {
    add_unlisted();
    // A page that was split off a stack keeps its description, and has no room for the rest.
    const bool is_split_off = list_.directories == 1 && !series_.run && series_.found == series_.page_planes;
    if (series_.found < series_.planes && !is_split_off) {
      throw FileCutShort(file_.path(), fmt::format("it declares a stack of {} planes, and has {} of them",
                                                   series_.planes, series_.found));
    }
    series_ = {};
  }

  TiffInput& input_;
  const InputFile& file_;
  PageList list_;
  Series series_;
  bool trusts_descriptions_ = true;
  bool in_circle_ = false;
  std::string cut_description_;
};

}  // namespace

PageList list_pages(TiffInput& input) { return PageLister(input).list(); }

}  // namespace framewire
