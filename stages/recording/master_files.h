// The names of a master's data files, and how a master is moved or removed with them.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "stages/formats/hdf5/masters.h"

namespace framewire {

inline constexpr std::size_t kMostWriters = 64;

/// STEM_wNN.h5 for each writer, in `folders` in turn. With none, they are beside the master.
std::vector<std::filesystem::path> data_files_for(const std::filesystem::path& master, std::size_t writers,
                                                  std::span<const std::filesystem::path> folders);
bool is_named_as_data_file(const std::filesystem::path& file);

/// What `master` calls `file`. The name is relative wherever the two can be moved together.
std::string name_in_master(const std::filesystem::path& master, const std::filesystem::path& file);
/// Where that name leads, or would.
std::filesystem::path file_named_in(const std::filesystem::path& master, const std::string& name);

/// Whether a file was written as a data file of the master that has `ties`.
bool is_data_file_of(const hdf5::Ties& ties, const std::filesystem::path& file);
/// Those that are there, were written for it and have its name. Any other file has none.
std::vector<std::filesystem::path> own_data_files(const std::filesystem::path& master);

/// Throws an InputError if there is a file among `data_files` that is not the old `master`'s to replace.
void check_replaceable(const std::filesystem::path& master,
                       std::span<const std::filesystem::path> data_files);

// After a crash these two can be done again. At no moment does a master show frames that are not its own.
/// Removes any file, and with a master its data files.
void remove_recording(const std::filesystem::path& path);
/// Puts any file in the place of another, with that one's permissions and wherever a link of that name leads.
/// Data files go with their masters. Does nothing for one that has been moved already.
void move_recording(const std::filesystem::path& from, const std::filesystem::path& to);

/// The same, for a file that is on its own.
void move_over(const std::filesystem::path& from, const std::filesystem::path& to);
void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to);
/// A name for a master while its sources change theirs.
std::filesystem::path hidden_name(const std::filesystem::path& master);

}  // namespace framewire
