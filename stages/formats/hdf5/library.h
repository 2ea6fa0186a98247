// What every use of libhdf5 goes through. Errors are InputErrors that read on from a file's name.
#pragma once

#include <hdf5.h>

#include <filesystem>
#include <mutex>
#include <string>
#include <utility>

#include "framewire/format.h"
#include "pipeline/base/core/error.h"

namespace framewire::hdf5 {

/// Held around all calls of the library, which may have been built without a lock of its own.
class Lock {
 public:
  Lock();

 private:
  std::scoped_lock<std::recursive_mutex> guard_;
};

/// The one owner of any of the library's identifiers.
class Id {
 public:
  Id() = default;
  /// Empty if `id` stands for a failure.
  explicit Id(hid_t id) : id_(id) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&& other) noexcept {
    Id taken(std::move(other));
    std::swap(id_, taken.id_);
    return *this;
  }
  ~Id();

  hid_t get() const { return id_; }
  explicit operator bool() const { return id_ >= 0; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// The cause of the last call's failure, in the library's words.
std::string last_error();
[[noreturn]] void throw_last_error();

template <class Result>
Result checked(Result result) {
  if (result < 0) throw_last_error();
  return result;
}

inline Id owned(hid_t id) { return Id(checked(id)); }

/// For the calls that give a name's length, and then fill a buffer.
template <class Get>
std::string text_from(Get get) {
  std::string text(static_cast<std::size_t>(checked(get(nullptr, 0))), '\0');
  checked(get(text.data(), text.size() + 1));
  return text;
}

/// A file is cut short, or was never closed.
class Unfinished : public InputError {
 public:
  using InputError::InputError;
};

/// Another program has the file open for writing.
class InUse : public Unfinished {
 public:
  using Unfinished::Unfinished;
};

/// `intent` is H5F_ACC_RDONLY or H5F_ACC_SWMR_READ.
Id open_file(const std::filesystem::path& path, unsigned intent);
/// A dataset that is open can be opened again only with the same `has_raw_files`. Those lie beside its own
/// file.
Id dataset_access(bool has_raw_files);
std::filesystem::path file_of(hid_t object);
/// The name by which it was reached in its own file.
std::string name_of_object(hid_t object);
/// Whether its file was opened with H5F_ACC_SWMR_READ, which is the second and last try.
bool is_opened_for_swmr(hid_t object);
Shape shape_of(hid_t dataset);
Id make_space(const Shape& shape);

}  // namespace framewire::hdf5
