#include "stages/formats/hdf5/skeleton.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <array>

#include "pipeline/core/limits.h"
#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/filters.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/status.h"
#include "stages/formats/iso_time.h"

namespace framewire::hdf5 {
namespace {

constexpr std::array kGrowingNames{kFramesName, kIdsName, kTimesName, kMissingBandsName};

Id text_type() {
  Id type = owned(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type.get(), H5T_VARIABLE));
  checked(H5Tset_cset(type.get(), H5T_CSET_UTF8));
  return type;
}

Id scalar_space() { return owned(H5Screate(H5S_SCALAR)); }

void set_attribute(const Id& object, const char* name, hid_t type, const Id& space, const void* value) {
  const Id attribute = owned(H5Acreate2(object.get(), name, type, space.get(), H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute.get(), type, value));
}

void set_text(const Id& object, const char* name, const char* text) {
  set_attribute(object, name, text_type().get(), scalar_space(), static_cast<const void*>(&text));
}

void set_integer(const Id& object, const char* name, int number) {
  set_attribute(object, name, H5T_NATIVE_INT, scalar_space(), &number);
}

void add_text(const Id& group, const char* name, const std::string& text) {
  const Id type = text_type();
  const Id dataset = owned(
      H5Dcreate2(group.get(), name, type.get(), scalar_space().get(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  const char* characters = text.c_str();
  checked(H5Dwrite(dataset.get(), type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                   static_cast<const void*>(&characters)));
}

Id add_group(const Id& parent, const char* name, const char* nexus_class) {
  Id group = owned(H5Gcreate2(parent.get(), name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  set_text(group, "NX_class", nexus_class);
  return group;
}

Id make_growing(const Id& file, const Id& type, const Shape& chunk, bool compressed = false) {
  std::vector<hsize_t> now(chunk.begin(), chunk.end());
  std::vector<hsize_t> most = now;
  const int rank = static_cast<int>(chunk.size());
  const Id creation = owned(H5Pcreate(H5P_DATASET_CREATE));
  checked(H5Pset_chunk(creation.get(), rank, now.data()));
  if (compressed) {
    const std::array<unsigned, kParameters> values{0, 3, static_cast<unsigned>(H5Tget_size(type.get())), 0,
                                                   kLz4Compressor};
    checked(
        H5Pset_filter(creation.get(), kBitshuffleFilter, H5Z_FLAG_OPTIONAL, values.size(), values.data()));
  }
  now[0] = 0;
  most[0] = H5S_UNLIMITED;
  const Id space = owned(H5Screate_simple(rank, now.data(), most.data()));
  return owned(H5Dcreate_anon(file.get(), type.get(), space.get(), creation.get(), H5P_DEFAULT));
}

std::string json_text(const TextMap& map) {
  return nlohmann::json(map).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void add_nexus_groups(const Id& file, const StreamInfo& stream, std::uint64_t part) {
  set_text(file, "default", "entry");
  set_text(file, "creator", "framewire");
  const Id entry = add_group(file, "entry", "NXentry");
  set_text(entry, "default", "data");
  add_text(entry, "title", stream.name);
  add_text(entry, "start_time", iso_time(stream.started_ns));
  add_text(entry, "program_name", "framewire");
  const Id own = add_group(entry, "framewire", "NXcollection");
  add_text(own, "config", stream.config_text);
  add_text(own, "metadata", json_text(stream.metadata));
  add_text(own, "attributes", json_text(stream.attributes));
  add_text(own, "maps", json_text(attributes_under(stream.attributes, kMapPrefix)));
  add_status(file, stream, part);
  const Id data = add_group(entry, "data", "NXdata");
  set_text(data, "signal", "data");
  std::vector<const char*> axes(1 + stream.format.shape.size(), ".");
  axes[0] = "frame";
  set_attribute(data, "axes", text_type().get(), make_space({axes.size()}),
                static_cast<const void*>(axes.data()));
  set_integer(data, "frame_indices", 0);
  set_integer(data, "time_ns_indices", 0);
}

void add_name(const Id& file, const Id& frames, const std::string& name) {
  const Id creation = owned(H5Pcreate(H5P_LINK_CREATE));
  checked(H5Pset_create_intermediate_group(creation.get(), 1));
  if (name == kMissingBandsName ||
      H5Olink(frames.get(), file.get(), name.c_str(), creation.get(), H5P_DEFAULT) < 0) {
    throw InputError(fmt::format(
        "the recording needs '{}' or a name above it for itself; choose one such as {}", name, kFramesName));
  }
  set_text(frames, "target", kFramesName);
}

Id make_file_in_memory() {
  const Id access = owned(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access.get(), 64 * kKiB, false));
  checked(H5Pset_libver_bounds(access.get(), H5F_LIBVER_EARLIEST, H5F_LIBVER_V18));
  // The library first tries to open the name, which fails for a folder.
  return owned(H5Fcreate("/", H5F_ACC_TRUNC, H5P_DEFAULT, access.get()));
}

}  // namespace

Skeleton make_skeleton(const StreamInfo& stream, const RecordingLayout& layout) {
  const Lock lock;
  const Id file = make_file_in_memory();
  Shape chunk = stream.format.shape;
  chunk.insert(chunk.begin(), 1);
  // Made before all else, so that their lengths share the file's first page and change in one write.
  std::vector<Id> growing;
  growing.push_back(make_growing(file, make_type(stream.format.dtype), chunk, layout.compressed));
  growing.push_back(make_growing(file, make_type(DType::u64), {kNumbersPerChunk}));
  growing.push_back(make_growing(file, make_type(DType::i64), {kNumbersPerChunk}));
  if (stream.attributes.contains(kBandsAttribute))
    growing.push_back(make_growing(file, make_type(DType::u32), {kNumbersPerChunk}));
  Id gaps = make_growing(file, gap_row_type(), {kGapsPerChunk});
  set_integer(growing[0], kFrameRankAttribute, static_cast<int>(stream.format.shape.size()));
  set_text(growing[2], "units", "ns");
  add_nexus_groups(file, stream, layout.part);

  Skeleton skeleton{.compressed = layout.compressed, .status_places = find_status_places(file)};
  for (std::size_t i = 0; i < growing.size(); ++i) {
    checked(H5Olink(growing[i].get(), file.get(), kGrowingNames.at(i), H5P_DEFAULT, H5P_DEFAULT));
    skeleton.headers.push_back(address_of(growing[i].get()));
  }
  checked(H5Olink(gaps.get(), file.get(), kGapsName, H5P_DEFAULT, H5P_DEFAULT));
  skeleton.gaps_header = address_of(gaps.get());
  gaps = {};
  if (const std::string name = name_in("/", layout.dataset); !layout.dataset.empty() && name != kFramesName)
    add_name(file, growing[0], name);
  growing.clear();
  checked(H5Fflush(file.get(), H5F_SCOPE_LOCAL));
  skeleton.bytes.resize(static_cast<std::size_t>(checked(H5Fget_file_image(file.get(), nullptr, 0))));
  checked(H5Fget_file_image(file.get(), skeleton.bytes.data(), skeleton.bytes.size()));
  return skeleton;
}

Skeleton find_skeleton(const std::filesystem::path& recording) try {
  const Lock lock;
  const Id file = open_file(recording, H5F_ACC_RDONLY);
  Skeleton skeleton{.status_places = find_status_places(file)};
  for (const char* name : kGrowingNames) {
    const Id dataset = find_object(file.get(), name);
    if (!is_dataset(dataset)) break;
    skeleton.headers.push_back(address_of(dataset.get()));
    skeleton.compressed |= H5Pget_nfilters(owned(H5Dget_create_plist(dataset.get())).get()) > 0;
  }
  if (const Id gaps = find_object(file.get(), kGapsName); is_dataset(gaps))
    skeleton.gaps_header = address_of(gaps.get());
  return skeleton;
} catch (const InputError& error) {
  throw_bad_file(recording, error.what());
}

}  // namespace framewire::hdf5
