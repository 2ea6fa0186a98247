#include "stages/recording/master_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "pipeline/base/core/error.h"
#include "stages/formats/file_format.h"
#include "stages/formats/hdf5_writer/frame_map.h"
#include "stages/formats/recording_links.h"

namespace framewire {
namespace {

namespace fs = std::filesystem;

fs::path data_name(const fs::path& master, std::size_t writer) {
  return fmt::format("{}_w{:02}{}", master.stem().string(), writer, master.extension().string());
}

bool name_is_taken(const fs::path& path) {
  std::error_code error;
  return exists(symlink_status(path, error));
}

bool are_one_file(const fs::path& one, const fs::path& other) {
  std::error_code error;
  return equivalent(one, other, error);
}

/// Of the nearest folder above it that exists.
dev_t device_of(fs::path path) {
  struct stat facts{};
  while (::stat(path.c_str(), &facts) != 0 && path.has_relative_path()) path = path.parent_path();
  return facts.st_dev;
}

hdf5::Ties ties_of(const fs::path& path) {
  return format_of_extension(extension_of(path)) == FileFormat::hdf5 ? hdf5::read_ties(path) : hdf5::Ties();
}

/// Whether `master` is only a copy of the one that `file` was written for, which still needs it.
bool has_another_master(const fs::path& file, const fs::path& master, const hdf5::Ties& ties) {
  const fs::path original = file.parent_path() / hdf5::read_ties(file).master_folder / master.filename();
  return !are_one_file(original, master) && hdf5::read_ties(original).start_time == ties.start_time;
}

/// One that has no frames yet is not mapped, but may be beside the master or at one of `others`.
std::vector<fs::path> own_among(const fs::path& master, const hdf5::Ties& ties,
                                std::span<const fs::path> others) {
  std::vector<fs::path> own;
  for (std::size_t writer = 0; writer < std::min(ties.writers.value_or(0), kMostWriters); ++writer) {
    const fs::path name = data_name(master, writer);
    std::vector candidates{master.parent_path() / name};
    if (writer < others.size()) candidates.insert(candidates.begin(), others[writer]);
    if (writer < ties.mapped.size()) candidates = {file_named_in(master, ties.mapped[writer].name)};
    const auto found = std::ranges::find_if(candidates, [&](const fs::path& file) {
      return file.filename() == name && is_data_file_of(ties, file) &&
             !has_another_master(file, master, ties);
    });
    if (found != candidates.end()) own.push_back(*found);
  }
  return own;
}

[[noreturn]] void throw_in_the_way(const fs::path& file, const fs::path& master) {
  throw InputError(
      fmt::format("'{}' exists already, and is no data file of a recording at '{}', so it is not replaced; "
                  "choose another name or other 'folders', or move it",
                  file.string(), master.string()));
}

/// The master goes first, under a name by which a later try still finds its data files.
void remove_with_data(const fs::path& master, std::span<const fs::path> other_names) {
  const fs::path file = link_chain(master).back();
  if (ties_of(master).writers) fs::rename(file, hidden_name(file));
  if (!name_is_taken(hidden_name(file))) return;
  for (const fs::path& data : own_among(master, hdf5::read_ties(hidden_name(file)), other_names))
    fs::remove(data);
  fs::remove(hidden_name(file));
}

/// The data files have both names while their master changes from the one to the other.
void rename_data_files(const fs::path& from, const fs::path& to, hdf5::Ties ties) {
  std::vector<fs::path> sources;
  std::vector<fs::path> targets;
  for (const hdf5::MappedFile& mapped : ties.mapped) {
    sources.push_back(file_named_in(from, mapped.name));
    const fs::path folder = (fs::path(mapped.name).has_parent_path() ? sources.back() : to).parent_path();
    targets.push_back(folder / data_name(to, targets.size()));
  }
  const hdf5::Ties old = ties_of(name_is_taken(to) ? to : fs::path());
  for (const fs::path& target : targets) {
    if (name_is_taken(target) && !is_data_file_of(ties, target) && !is_data_file_of(old, target) &&
        !is_data_file_of(hdf5::read_ties(hidden_name(link_chain(to).back())), target))
      throw_in_the_way(target, to);
  }
  for (const fs::path& source : sources) copy_permissions(to, source);
  remove_with_data(to, targets);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    std::error_code error;
    if (!name_is_taken(targets[i])) fs::create_hard_link(sources[i], targets[i], error);
    if (error && name_is_taken(sources[i])) move_over(sources[i], targets[i]);
    sync_folder_of(targets[i]);
    ties.mapped[i].name = name_in_master(to, targets[i]);
  }
  hdf5::FrameMap::rewrite(from, ties);
}

}  // namespace

std::vector<fs::path> data_files_for(const fs::path& master, std::size_t writers,
                                     std::span<const fs::path> folders) {
  std::vector<fs::path> files;
  files.reserve(writers);
  for (std::size_t writer = 0; writer < writers; ++writer)
    files.push_back((folders.empty() ? master.parent_path() : folders[writer % folders.size()]) /
                    data_name(master, writer));
  return files;
}

bool is_named_as_data_file(const fs::path& file) {
  const std::string stem = file.stem();
  return format_of_extension(extension_of(file)) == FileFormat::hdf5 && stem.size() > 4 &&
         stem.find_last_not_of("0123456789") == stem.size() - 3 && stem.substr(stem.size() - 4, 2) == "_w";
}

std::string name_in_master(const fs::path& master, const fs::path& file) {
  const fs::path folder = weakly_canonical(absolute(master).parent_path());
  const fs::path real = weakly_canonical(absolute(file).parent_path()) / file.filename();
  // A link or a mount below the master's folder goes with that.
  const fs::path as_written =
      absolute(file).lexically_normal().lexically_relative(absolute(master).lexically_normal().parent_path());
  if (*as_written.begin() != ".." && weakly_canonical(folder / as_written) == weakly_canonical(real))
    return as_written;
  return device_of(real) == device_of(folder) ? real.lexically_relative(folder) : real;
}

fs::path file_named_in(const fs::path& master, const std::string& name) {
  const fs::path file = master.parent_path() / name;
  // As the library does, for files that have been gathered from other disks.
  const fs::path gathered = master.parent_path() / file.filename();
  return fs::path(name).is_absolute() && !name_is_taken(file) && name_is_taken(gathered) ? gathered : file;
}

bool is_data_file_of(const hdf5::Ties& ties, const fs::path& file) {
  if (!ties.writers) return false;
  const hdf5::Ties its = hdf5::read_ties(file);
  return its.writer && its.start_time == ties.start_time;
}

std::vector<fs::path> own_data_files(const fs::path& master) {
  return own_among(master, ties_of(master), {});
}

void check_replaceable(const fs::path& master, std::span<const fs::path> data_files) {
  if (std::ranges::none_of(data_files, name_is_taken)) return;
  const std::vector<fs::path> own = own_among(master, ties_of(master), data_files);
  for (const fs::path& file : data_files) {
    if (name_is_taken(file) &&
        std::ranges::none_of(own, [&](const fs::path& one) { return are_one_file(one, file); }))
      throw_in_the_way(file, master);
  }
}

void remove_recording(const fs::path& path) {
  remove_with_data(recorded_name(path), {});
  fs::remove(path);
}

void move_recording(const fs::path& from, const fs::path& to) {
  if (std::error_code error; exists(from, error)) {
    const hdf5::Ties ties = ties_of(from);
    copy_permissions(to, from);
    if (ties.mapped.empty()) {
      remove_with_data(to, {});
    } else if (fs::path(ties.mapped.front().name).filename() != data_name(to, 0)) {
      rename_data_files(from, to, ties);
    }
    move_over(from, to);
  }
  const hdf5::Ties ties = ties_of(to);
  for (std::size_t writer = 0; writer < ties.mapped.size(); ++writer) {
    const fs::path file = file_named_in(to, ties.mapped[writer].name);
    for (const fs::path& beside : {file, from}) {
      const fs::path old_name = beside.parent_path() / data_name(from, writer);
      if (old_name.filename() != file.filename() && are_one_file(old_name, file)) fs::remove(old_name);
    }
  }
}

void copy_permissions(const fs::path& from, const fs::path& to) {
  if (std::error_code error; is_regular_file(from, error)) permissions(to, status(from).permissions(), error);
}

void move_over(const fs::path& from, const fs::path& to) {
  std::error_code error;
  const fs::path target = link_chain(to).back();
  copy_permissions(target, from);
  fs::rename(from, target, error);
  if (error == std::errc::cross_device_link &&
      fs::copy_file(from, target.parent_path() / from.filename(), error)) {
    fs::rename(target.parent_path() / from.filename(), target, error);
    if (!error) fs::remove(from);
  }
  if (error)
    throw RunError(
        fmt::format("cannot rename '{}' to '{}': {}", from.string(), to.string(), error.message()));
}

fs::path hidden_name(const fs::path& master) {
  return master.parent_path() / (".~" + master.filename().string());
}

}  // namespace framewire
