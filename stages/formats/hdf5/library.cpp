#include "stages/formats/hdf5/library.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"
#include "stages/formats/hdf5/driver.h"
#include "stages/formats/hdf5/filters.h"

namespace framewire::hdf5 {
namespace {

std::recursive_mutex& library_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

herr_t keep_innermost(unsigned /*depth*/, const H5E_error2_t* error, void* text) {
  auto& reason = *static_cast<std::string*>(text);
  if (reason.empty() && error->desc != nullptr) reason = error->desc;
  return 0;
}

/// By default the cache of metadata grows with the number of chunks that have been read. This one grows
/// only for a large entry, such as the names of a group's thousands of members, which each look-up needs.
void limit_metadata_cache(hid_t access) {
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  checked(H5Pget_mdc_config(access, &cache));
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = 128 * kKiB;
  cache.max_size = 16 * kMiB;
  cache.incr_mode = H5C_incr__off;
  cache.decr_mode = H5C_decr__off;
  checked(H5Pset_mdc_config(access, &cache));
}

}  // namespace

Lock::Lock() : guard_(library_mutex()) {
  // A thread-safe library keeps this for each thread.
  if (thread_local bool silenced = false; !std::exchange(silenced, true))
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  if (static bool registered = false; !std::exchange(registered, true)) register_filters();
}

Id::~Id() {
  if (id_ < 0) return;
  const std::scoped_lock guard(library_mutex());
  H5Idec_ref(id_);
}

std::string last_error() {
  std::string reason = take_filter_error();
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
  return reason;
}

void throw_last_error() {
  throw InputError(fmt::format("is damaged (HDF5: {}); copy or export it again", last_error()));
}

Id open_file(const std::filesystem::path& path, unsigned intent) {
  const Id access = owned(H5Pcreate(H5P_FILE_ACCESS));
  limit_metadata_cache(access.get());
  use_own_driver(access.get());
  Id file(H5Fopen(path.c_str(), intent, access.get()));
  if (file) return file;
  const std::string reason = last_error();
  const auto says = [&](const char* words) { return reason.find(words) != std::string::npos; };
  if (std::error_code error; file_size(path, error) == 0)
    throw Unfinished("is empty; copy or export it again");
  if (says("signature not found"))
    throw InputError("is not an HDF5 file; convert it, or give it its format's extension");
  if (says("truncated"))
    throw Unfinished(fmt::format("is truncated (HDF5: {}); copy or export it again", reason));
  if (says("open for write") || says("open for SWMR") || says("unable to lock")) {
    throw InUse(
        "is open for writing in another program; wait for that to close it, or if it has crashed run h5clear "
        "-s");
  }
  throw InputError(fmt::format("cannot be opened (HDF5: {}); copy or export it again", reason));
}

Id dataset_access(bool has_raw_files) {
  Id access = owned(H5Pcreate(H5P_DATASET_ACCESS));
  if (has_raw_files) checked(H5Pset_efile_prefix(access.get(), "${ORIGIN}"));
  return access;
}

std::filesystem::path file_of(hid_t object) {
  return text_from([&](char* name, std::size_t size) { return H5Fget_name(object, name, size); });
}

std::string name_of_object(hid_t object) {
  return text_from([&](char* name, std::size_t size) { return H5Iget_name(object, name, size); });
}

bool is_opened_for_swmr(hid_t object) {
  unsigned intent = 0;
  checked(H5Fget_intent(owned(H5Iget_file_id(object)).get(), &intent));
  return (intent & H5F_ACC_SWMR_READ) != 0;
}

Shape shape_of(hid_t dataset) {
  const Id space = owned(H5Dget_space(dataset));
  std::vector<hsize_t> axes(static_cast<std::size_t>(checked(H5Sget_simple_extent_ndims(space.get()))));
  checked(H5Sget_simple_extent_dims(space.get(), axes.data(), nullptr));
  return {axes.begin(), axes.end()};
}

Id make_space(const Shape& shape) {
  const std::vector<hsize_t> axes(shape.begin(), shape.end());
  return owned(H5Screate_simple(static_cast<int>(axes.size()), axes.data(), nullptr));
}

}  // namespace framewire::hdf5
