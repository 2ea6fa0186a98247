#include "stages/formats/hdf5/masters.h"

#include <array>

#include "pipeline/base/core/log.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/skeleton.h"
#include "stages/formats/hdf5/status.h"

namespace framewire::hdf5 {
namespace {

MappedFile mapped_file(hid_t creation, std::size_t index) {
  std::string name = text_from(
      [&](char* text, std::size_t size) { return H5Pget_virtual_filename(creation, index, text, size); });
  for (std::size_t at = name.find("%%"); at != std::string::npos; at = name.find("%%", at + 1))
    name.erase(at, 1);
  std::array<hsize_t, H5S_MAX_RANK> start{};
  std::array<hsize_t, H5S_MAX_RANK> stride{};
  std::array<hsize_t, H5S_MAX_RANK> count{};
  std::array<hsize_t, H5S_MAX_RANK> block{};
  checked(H5Sget_regular_hyperslab(owned(H5Pget_virtual_vspace(creation, index)).get(), start.data(),
                                   stride.data(), count.data(), block.data()));
  return {std::move(name), start[0], stride[0], count[0] * block[0]};
}

void read_mappings(const Id& file, Ties& ties) {
  const Id frames = find_object(file.get(), kFramesName);
  const Id creation = owned(H5Dget_create_plist(frames.get()));
  std::size_t count = 0;
  checked(H5Pget_virtual_count(creation.get(), &count));
  std::vector<MappedFile> mapped;
  mapped.reserve(count);
  for (std::size_t index = 0; index < count; ++index) mapped.push_back(mapped_file(creation.get(), index));
  const Shape shape = shape_of(frames.get());
  if (shape.empty()) return;
  ties.frame_shape.assign(shape.begin() + 1, shape.end());
  ties.frames_header = address_of(frames.get());
  ties.mapped = std::move(mapped);
}

}  // namespace

std::string recording_of_master(const Id& file) {
  return number_at(file, kWritersName) ? text_at(file, "/entry/start_time") : "";
}

bool is_source_of(const Id& file, const std::string& recording, std::uint64_t number) {
  const auto writer = number_at(file, kWriterName);
  return text_at(file, "/entry/start_time") == recording &&
         (writer ? writer : number_at(file, kPartName)) == number;
}

Ties read_ties(const std::filesystem::path& path) {
  Ties ties;
  if (std::error_code error; !is_regular_file(path, error)) return ties;
  const Lock lock;
  try {
    const Id file = open_file(path, H5F_ACC_RDONLY);
    if (attribute_text(file.get(), "creator") != "framewire") return ties;
    ties.start_time = text_at(file, "/entry/start_time");
    ties.writers = number_at(file, kWritersName);
    ties.writer = number_at(file, kWriterName);
    if (ties.writer) ties.master_folder = text_at(file, "/entry/framewire/master_folder");
    if (const Id ids = find_object(file.get(), kIdsName); is_dataset(ids))
      ties.frames = element_count(shape_of(ids.get()));
    if (ties.writers) read_mappings(file, ties);
  } catch (const InUse&) {
    return {};
  } catch (const Unfinished&) {
    ties.is_cut = true;
  } catch (const InputError& error) {
    log::debug("'{}' {}", path.string(), error.what());
  }
  return ties;
}

}  // namespace framewire::hdf5
