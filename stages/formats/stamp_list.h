// What a recording lists beside its frames: their stamps, and the gaps between them.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "framewire/stream.h"

namespace framewire {

// After the path of any recording but HDF5.
inline constexpr std::string_view kStampsSuffix = ".frames.csv";
inline constexpr std::string_view kGapsSuffix = ".gaps.csv";
inline constexpr std::string_view kGapsHeader = "first,count,reason\n";

/// No frame has an ID as high.
inline constexpr std::uint64_t kEndOfIds = std::uint64_t{1} << 63;

struct ListedGap {
  Range ids;
  std::string reason;
};
using GapVisitor = std::function<void(const ListedGap&)>;

/// Reads stamps a block at a time. Every failure is an InputError that names the file.
class StampList {
 public:
  virtual ~StampList() = default;

  /// Null past the last. It lasts until the next call.
  const FrameStamp* at(std::uint64_t row) {
    if (row / kBlockRows != block_number_) {
      block_number_ = UINT64_MAX;
      block_.clear();
      load(row / kBlockRows, block_);
      block_number_ = row / kBlockRows;
    }
    return row % kBlockRows < block_.size() ? &block_[row % kBlockRows] : nullptr;
  }
  /// Those of each stamp.
  const std::vector<Field>& fields() const { return fields_; }
  bool has_bands() const { return framewire::has_bands(fields_); }
  /// Those of the same recording.
  virtual void read_gaps(const GapVisitor& visit) const = 0;

 protected:
  static constexpr std::uint64_t kBlockRows = 1024;
  virtual void load(std::uint64_t block, std::vector<FrameStamp>& stamps) = 0;

  std::vector<Field> fields_;

 private:
  std::vector<FrameStamp> block_;
  std::uint64_t block_number_ = UINT64_MAX;
};

std::filesystem::path ids_path(const std::filesystem::path& recording);
std::filesystem::path gaps_path(const std::filesystem::path& recording);

// These two take the files as a spreadsheet saves them too. If the recorder may not have finished, a last
// line with no end is left out.
/// It has the fields that the status says were `recorded`, and missing_bands if there is such a column.
std::unique_ptr<StampList> read_stamps_file(const std::filesystem::path& recording, bool may_be_torn,
                                            const std::vector<Field>& recorded = {});
/// A recording with no gaps has no such file.
void read_gaps_file(const std::filesystem::path& recording, bool may_be_torn, const GapVisitor& visit);

}  // namespace framewire
