#include "stages/formats/tiff/directory.h"

#include <tiffio.h>

#include <algorithm>

#include "framewire/format.h"

namespace framewire {

TiffDirectory::TiffDirectory(const InputFile& file, std::optional<std::uint64_t> offset) : file_(file) {
  const std::string start = whole(0, 4);
  big_endian_ = start.starts_with("MM");
  const std::uint64_t version = number(start.substr(2));
  if ((!big_endian_ && !start.starts_with("II")) ||
      (version != TIFF_VERSION_CLASSIC && version != TIFF_VERSION_BIG))
    throw_bad_file(file.path(), "is not a TIFF file; export it again, or give it its format's extension");
  const std::size_t word = version == TIFF_VERSION_BIG ? 8 : 4;
  const std::size_t count_bytes = version == TIFF_VERSION_BIG ? 8 : 2;
  const std::size_t entry_bytes = 4 + 2 * word;
  if (!offset) offset = number(whole(word, word));
  if (*offset == 0) throw FileCutShort(file.path(), "it lists no pages");
  const std::uint64_t count = number(whole(*offset, count_bytes));
  if (count > UINT16_MAX) throw_bad_file(file.path(), "has a damaged directory; copy or export it again");
  const std::uint64_t first = *offset + count_bytes;
  const std::string table = whole(first, count * entry_bytes + word);
  const auto at = [&](std::size_t place, std::size_t bytes) {
    return number(std::string_view(table).substr(place, bytes));
  };
  for (std::size_t place = 0; place < count * entry_bytes; place += entry_bytes) {
    const std::uint64_t type = at(place + 2, 2);
    const int width = type <= TIFF_IFD8 ? TIFFDataWidth(static_cast<TIFFDataType>(type)) : 0;
    Entry entry{static_cast<std::uint16_t>(at(place, 2)), static_cast<std::size_t>(std::max(width, 1)),
                at(place + 4, word)};
    const bool in_place = element_count({entry.count, entry.value_bytes}) <= word;
    entry.offset = in_place ? first + place + 4 + word : at(place + 4 + word, word);
    entries_.push_back(entry);
  }
  link_ = at(count * entry_bytes, word);
}

std::uint64_t TiffDirectory::count(std::uint16_t tag) const {
  const auto entry = std::ranges::find(entries_, tag, &Entry::tag);
  return entry == entries_.end() ? 0 : entry->count;
}

std::vector<std::uint64_t> TiffDirectory::integers(std::uint16_t tag) const {
  const auto entry = std::ranges::find(entries_, tag, &Entry::tag);
  if (entry == entries_.end()) return {};
  const std::string bytes = whole(entry->offset, element_count({entry->count, entry->value_bytes}));
  std::vector<std::uint64_t> values(entry->count);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = number(std::string_view(bytes).substr(i * entry->value_bytes, entry->value_bytes));
  return values;
}

std::vector<std::string> TiffDirectory::descriptions(std::size_t most) const {
  // Micro-Manager and tifffile write two.
  constexpr std::size_t kMostDescriptions = 2;
  std::vector<std::string> texts;
  for (const Entry& entry : entries_) {
    if (entry.tag != TIFFTAG_IMAGEDESCRIPTION || texts.size() == kMostDescriptions) continue;
    // Some programs count a closing 0 that they do not write.
    if (entry.count > 1) file_.require(entry.offset, entry.count - 1);
    std::string text = file_.text(entry.offset, std::min<std::uint64_t>(entry.count, most));
    text.resize(std::min(text.find('\0'), text.size()));
    texts.push_back(std::move(text));
  }
  return texts;
}

std::uint64_t TiffDirectory::number(std::string_view bytes) const {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    value = value << 8 | static_cast<unsigned char>(bytes[big_endian_ ? i : bytes.size() - 1 - i]);
  return value;
}

std::string TiffDirectory::whole(std::uint64_t offset, std::uint64_t bytes) const {
  file_.require(offset, bytes);
  return file_.text(offset, bytes);
}

}  // namespace framewire
