#include <fmt/core.h>

#include <algorithm>

#include "pipeline/base/core/limits.h"
#include "stages/formats/fetch.h"
#include "stages/formats/tiff.h"
#include "stages/formats/tiff/page.h"
#include "stages/formats/tiff/plane_list.h"

namespace framewire {
namespace {

/// Has one file open at a time, and one page of it.
class TiffReader final : public ArrayReader {
 public:
  /// `first`, if given, is the first of the list's files. Others are checked with `watch` after each read.
  TiffReader(PlaneList list, std::unique_ptr<TiffInput> first, std::shared_ptr<InputWatch> watch)
      : list_(std::move(list)), watch_(std::move(watch)), input_(std::move(first)) {
    dtype = list_.format.dtype;
    shape = {list_.planes(), list_.format.rows(), list_.format.columns()};
    granule_bytes = list_.format.bytes();
    shortfall = list_.shortfall;
    if (!list_.rule.empty()) list_.rule.store(attributes);
  }

  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    for (std::size_t at = 0; at < bytes.size(); at += granule_bytes) {
      const std::uint64_t plane = go_to((offset + at) / granule_bytes);
      page_->read(plane, bytes.subspan(at, granule_bytes));
      if (watch_) watch_->check(list_.files[file_]);
    }
  }

  bool locate(Range bytes, Fetch& fetch) override {
    for (std::uint64_t at = bytes.first; at < bytes.end(); at += granule_bytes) {
      const std::uint64_t plane = go_to(at / granule_bytes);
      if (const auto stored = page_->stored_plane(plane)) {
        fetch.add_stored(input_->file(), {stored->offset, stored->bytes});
      } else if (page_->own_pieces() > 0) {
        fetch.add(input_->file(), granule_bytes, decoding_of(plane));
      } else {
        return false;
      }
      if (watch_) fetch.add_check([watch = watch_, file = list_.files[file_]] { watch->check(file); });
    }
    return true;
  }

 private:
  /// libtiff decodes for one thread at a time, so each task opens the page for itself.
  std::vector<Fetch::Work> decoding_of(std::uint64_t plane) const {
    const std::uint64_t pieces = page_->own_pieces();
    const std::uint64_t tasks = std::clamp<std::uint64_t>(granule_bytes / (2 * kMiB), 1, pieces);
    std::vector<Fetch::Work> works;
    for (std::uint64_t task = 0; task < tasks; ++task) {
      const std::uint64_t first = pieces * task / tasks;
      works.emplace_back(
          [file = input_->file(), directory = directory_, format = list_.format, plane, pieces,
           own = Range{first, pieces * (task + 1) / tasks - first}](std::byte* to, const ScratchPool&) {
            TiffInput input(file);
            if (!input.open_at(directory)) throw InputError("the page is damaged");
            TiffPage page(input);
            if (page.format() != format || page.own_pieces() != pieces)
              throw InputError("the page has changed");
            page.read_own(plane, own, {to, format.bytes()});
          });
    }
    return works;
  }

  /// Selects the page that has that plane, and returns the plane's place there.
  std::uint64_t go_to(std::uint64_t plane) {
    const auto entry = std::ranges::upper_bound(list_.entries, plane, {}, &PlaneList::Entry::end);
    select(*entry);
    return plane - (entry == list_.entries.begin() ? 0 : std::prev(entry)->end);
  }

  void select(const PlaneList::Entry& entry) {
    if (page_ && entry.file == file_ && entry.directory == directory_) return;
    page_.reset();
    if (!input_ || entry.file != file_)
      input_ = std::make_unique<TiffInput>(InputFile(list_.files[entry.file]));
    file_ = entry.file;
    directory_ = entry.directory;
    if (input_->open_at(directory_) && page_.emplace(*input_).format() == list_.format) return;
    page_.reset();
    throw_bad_file(list_.files[file_],
                   fmt::format("has a damaged page at byte {} (libtiff: {}); copy or export it again",
                               directory_, take_tiff_error()));
  }

  PlaneList list_;
  std::shared_ptr<InputWatch> watch_;
  std::unique_ptr<TiffInput> input_;
  std::size_t file_ = 0;
  std::uint64_t directory_ = 0;
  std::optional<TiffPage> page_;
};

}  // namespace

std::unique_ptr<ArrayReader> read_tiff(InputFile file, bool ome_sets,
                                       const std::shared_ptr<InputWatch>& watch) {
  if (const auto set = ome_sets ? find_ome_set(file) : std::nullopt)
    return std::make_unique<TiffReader>(planes_of_set(*set, file.path(), *watch), nullptr, watch);
  auto input = std::make_unique<TiffInput>(std::move(file));
  PlaneList list = planes_of_file(*input);
  return std::make_unique<TiffReader>(std::move(list), std::move(input), nullptr);
}

std::vector<std::filesystem::path> tiff_files(const std::filesystem::path& path) try {
  std::error_code error;
  auto set = is_regular_file(path, error) ? find_ome_set(InputFile(path)) : std::nullopt;
  if (!set) return {path};
  std::vector<std::filesystem::path> files = std::move(set->files);
  if (std::ranges::find(files, set->described_in) == files.end()) files.push_back(set->described_in);
  std::erase(files, path.lexically_normal());
  files.insert(files.begin(), path);
  return files;
} catch (const InputError&) {
  return {path};
}

}  // namespace framewire
