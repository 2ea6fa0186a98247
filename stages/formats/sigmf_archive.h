#pragma once

#include <string>
#include <vector>

#include "pipeline/base/core/range_set.h"
#include "stages/formats/input_file.h"

namespace framewire {

/// A .sigmf file: a tar of a recording's files, which are read where they lie.
class SigmfArchive {
 public:
  struct Member {
    std::string name;
    /// Of the archive. They may reach past its end, if it has been cut.
    Range bytes;
    bool is_sparse = false;
  };

  /// Throws an InputError unless it holds one recording.
  explicit SigmfArchive(std::filesystem::path path);

  const Member& metadata() const { return members_[metadata_]; }
  // Of the file of that name that lies beside the metadata.
  bool has(const std::filesystem::path& name) const { return find(name) != nullptr; }
  /// Throws an InputError if there is none.
  const Member& beside_metadata(const std::filesystem::path& name) const;

 private:
  void list_members();
  const Member* find(const std::filesystem::path& name) const;
  void check_is_in_place(const Member& member) const;

  std::filesystem::path path_;
  std::vector<Member> members_;
  std::size_t metadata_ = 0;
  /// Why the list ends before the archive should.
  std::string damage_;
};

}  // namespace framewire
