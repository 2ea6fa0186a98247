#include "stages/formats/tiff/ome_xml.h"

#include <fmt/core.h>
#include <pugixml.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "framewire/format.h"
#include "pipeline/base/core/limits.h"
#include "pipeline/base/core/text.h"
#include "stages/formats/tiff/description.h"
#include "stages/formats/tiff/directory.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestOmeXml = 256 * kMiB;

bool is_bare_xml(const fs::path& path) {
  return extension_of(path) == ".ome" || extension_of(path) == ".xml";
}

/// Empty if the file has none. One byte over the limit if it is too long.
std::string ome_xml_of(const InputFile& file) {
  if (is_bare_xml(file.path())) return file.text(0, kLongestOmeXml + 1);
  const TiffDirectory directory(file);
  try {
    const std::vector<std::string> starts = directory.descriptions(4 * kKiB);
    const auto found = std::ranges::find_if(starts, is_ome_xml);
    if (found == starts.end()) return {};
    return std::move(directory.descriptions(kLongestOmeXml + 1).at(found - starts.begin()));
  } catch (const FileCutShort&) {
    // The list of its pages reports that.
    return {};
  }
}

/// Whatever prefix their namespace has.
std::vector<pugi::xml_node> children_named(pugi::xml_node parent, std::string_view wanted) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node child : parent.children()) {
    const std::string_view name = child.name();
    if (name.substr(name.find(':') + 1) == wanted) found.push_back(child);
  }
  return found;
}

pugi::xml_node child_named(pugi::xml_node parent, std::string_view wanted) {
  const std::vector<pugi::xml_node> all = children_named(parent, wanted);
  return all.empty() ? pugi::xml_node() : all.front();
}

/// A name in the XML of `holder`, which may have been written on another system.
fs::path beside(const fs::path& holder, std::string name) {
  std::ranges::replace(name, '\\', '/');
  const bool absolute = name.starts_with('/') || name.find(":/") != std::string::npos;
  return (holder.parent_path() / (absolute ? fs::path(name).filename() : fs::path(name))).lexically_normal();
}

class OmeParser {
 public:
  explicit OmeParser(const fs::path& named) : named_(named.lexically_normal()) {}

  std::optional<OmeSet> parse(const InputFile& file) {
    pugi::xml_node root = load(file);
    if (const pugi::xml_node pointer = child_named(root, "BinaryOnly"); !pointer.empty()) {
      const fs::path holder = beside(named_, pointer.attribute("MetadataFile").value());
      if (std::error_code error; !is_regular_file(holder, error))
        throw_bad_set(named_, fmt::format("has its OME-XML in '{}', which is missing; fetch that",
                                          printable(holder.string())));
      root = load(InputFile(holder));
      if (root.empty())
        throw_bad_set(
            named_, fmt::format("has its OME-XML in '{}', which has none; copy that again", holder.string()));
    }
    for (const pugi::xml_node image : children_named(root, "Image")) add_image(child_named(image, "Pixels"));
    if (set_.images.empty() && is_bare_xml(named_))
      throw_bad_file(named_, "names no TIFF files; convert it to OME-TIFF");
    if (set_.images.empty()) return std::nullopt;
    follow_renaming();
    if (is_bare_xml(named_) || numbers_.contains(named_)) return std::move(set_);
    // A file that is all of its set may have been renamed or copied.
    if (set_.files.size() > 1 || set_.described_in != named_)
      throw_bad_set(named_, "is not among the files that its OME-XML names; give them their old names");
    set_.files = {named_};
    return std::move(set_);
  }

 private:
  /// Empty if the file has no OME-XML.
  pugi::xml_node load(const InputFile& file) {
    xml_ = ome_xml_of(file);
    if (xml_.empty()) return {};
    if (xml_.size() > kLongestOmeXml)
      throw_bad_set(named_,
                    fmt::format("has over {} of OME-XML; split the set", human_bytes(kLongestOmeXml)));
    const pugi::xml_parse_result result = document_.load_buffer_inplace(xml_.data(), xml_.size());
    if (result.status != pugi::status_ok)
      throw_damaged(fmt::format("{} at byte {}", result.description(), result.offset));
    set_.described_in = file.path().lexically_normal();
    const pugi::xml_node root = child_named(document_.root(), "OME");
    if (const std::string uuid = root.attribute("UUID").value(); !uuid.empty() && !is_bare_xml(file.path()))
      own_uuids_.emplace(uuid, set_.described_in);
    return root;
  }

  [[noreturn]] void throw_damaged(const std::string& how) const {
    throw_bad_set(named_, fmt::format("has damaged OME-XML ({}); export it again", how));
  }

  std::optional<std::uint64_t> number(pugi::xml_node node, const std::string& name) const {
    const pugi::xml_attribute attribute = node.attribute(name.c_str());
    if (attribute.empty()) return std::nullopt;
    const auto value = parse_integer(trimmed(attribute.value()));
    if (!value || *value < 0 || *value > UINT32_MAX) throw_damaged("no valid " + name);
    return *value;
  }

  void add_image(pugi::xml_node pixels) {
    const std::vector<pugi::xml_node> entries = children_named(pixels, "TiffData");
    if (entries.empty()) return;
    const std::string order = pixels.attribute("DimensionOrder").as_string("XYZCT");
    if (!order.starts_with("XY") || !std::ranges::is_permutation(order, std::string_view("XYZCT")))
      throw_damaged("no valid DimensionOrder");
    const std::uint64_t samples = number(child_named(pixels, "Channel"), "SamplesPerPixel").value_or(1);
    OmeImage image{1, std::vector<OmeRun>(entries.size())};
    for (const char axis : order.substr(2)) {
      for (std::size_t i = 0; i < entries.size(); ++i)
        image.runs[i].place += image.pages * number(entries[i], std::string("First") + axis).value_or(0);
      const std::uint64_t length = number(pixels, std::string("Size") + axis).value_or(1);
      // The samples of a pixel count as channels, but share a page.
      const std::uint64_t pages = axis == 'C' && samples > 1 ? length / samples : length;
      image.pages = element_count({image.pages, std::max<std::uint64_t>(pages, 1)});
    }
    for (std::size_t i = 0; i < entries.size(); ++i) locate(entries[i], image.runs[i]);
    std::ranges::stable_sort(image.runs, {}, &OmeRun::place);
    set_.images.push_back(std::move(image));
  }

  void locate(pugi::xml_node entry, OmeRun& run) {
    const auto first = number(entry, "IFD");
    run.first_directory = first.value_or(0);
    run.directories = number(entry, "PlaneCount");
    if (!run.directories) run.directories = number(entry, "NumPlanes");
    if (run.directories == 0U) run.directories.reset();
    if (!run.directories && first) run.directories = 1;

    const pugi::xml_node link = child_named(entry, "UUID");
    const std::string uuid(trimmed(link.child_value()));
    fs::path file = link.empty()
                        ? set_.described_in
                        : beside(set_.described_in, link.attribute("FileName").as_string(uuid.c_str()));
    const auto [place, added] = numbers_.emplace(file, set_.files.size());
    if (added) set_.files.push_back(std::move(file));
    run.file = place->second;
    if (own_uuids_.contains(uuid)) files_of_uuid_[uuid].insert(run.file);
  }

  /// A file whose own XML has been read is known under any name, unless others share its UUID.
  void follow_renaming() {
    for (const auto& [uuid, files] : files_of_uuid_) {
      const fs::path& path = own_uuids_.at(uuid);
      if (files.size() == 1 && numbers_.emplace(path, *files.begin()).second)
        set_.files[*files.begin()] = path;
    }
  }

  fs::path named_;
  std::string xml_;
  pugi::xml_document document_;
  OmeSet set_;
  std::map<std::string, fs::path> own_uuids_;
  std::map<std::string, std::set<std::size_t>> files_of_uuid_;
  std::map<fs::path, std::size_t> numbers_;
};

}  // namespace

std::optional<OmeSet> find_ome_set(const InputFile& file) { return OmeParser(file.path()).parse(file); }

void throw_bad_set(const fs::path& file, const std::string& what) {
  throw_bad_file(file, is_bare_xml(file) ? what : what + ", or set 'ome: file' for each file's own pages");
}

}  // namespace framewire
