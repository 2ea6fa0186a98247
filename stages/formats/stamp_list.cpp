#include "stages/formats/stamp_list.h"

#include <fmt/core.h>

#include "pipeline/base/core/text.h"
#include "stages/formats/csv_rows.h"

namespace framewire {
namespace {

class StampsFile final : public StampList {
 public:
  StampsFile(std::filesystem::path recording, bool may_be_torn, const std::vector<Field>& recorded)
      : recording_(std::move(recording)),
        may_be_torn_(may_be_torn),
        rows_(ids_path(recording_), columns_for(recorded), 2, may_be_torn,
              "restore it, or move it away to number the frames anew"),
        blocks_{rows_.place()} {
    if (rows_.has(kBands)) fields_.push_back({kMissingBandsField, DType::u64});
    std::size_t column = kBands;
    for (const Field& field : recorded) {
      if (field.name == kMissingBandsField) continue;
      if (!rows_.has(++column) && rows_.has(kId))
        throw_bad_file(ids_path(recording_), fmt::format("has lost its column '{}'; restore it", field.name));
      fields_.push_back(field);
    }
  }

  void read_gaps(const GapVisitor& visit) const override { read_gaps_file(recording_, may_be_torn_, visit); }

 private:
  enum Column : std::uint8_t { kId, kTime, kBands };

  static std::vector<std::string> columns_for(const std::vector<Field>& fields) {
    std::vector<std::string> columns{"frame", "time_ns", kMissingBandsField};
    for (const Field& field : fields) {
      if (field.name != kMissingBandsField) columns.push_back(lowercase(field.name));
    }
    return columns;
  }

  void load(std::uint64_t block, std::vector<FrameStamp>& stamps) override {
    std::uint64_t number = std::min<std::uint64_t>(block, blocks_.size() - 1);
    for (rows_.go_to(blocks_[number]); number <= block; ++number) {
      stamps.clear();
      while (stamps.size() < kBlockRows && rows_.next()) stamps.push_back(stamp_after(stamps));
      if (stamps.size() < kBlockRows) break;
      if (number + 1 == blocks_.size()) blocks_.push_back(rows_.place());
    }
    if (number < block) stamps.clear();
  }

  FrameStamp stamp_after(const std::vector<FrameStamp>& earlier) const {
    FrameStamp stamp{static_cast<std::uint64_t>(rows_.integer(kId, 0, INT64_MAX)),
                     rows_.integer(kTime, INT64_MIN, INT64_MAX)};
    if (has_bands())
      stamp.fields.emplace_back(static_cast<std::uint64_t>(rows_.integer(kBands, 0, UINT32_MAX)));
    for (std::size_t column = kBands + 1; stamp.fields.size() < fields_.size(); ++column)
      stamp.fields.push_back(rows_.number(column, fields_[stamp.fields.size()].dtype));
    // An editor may leave out the last line's end, but takes no digits off its time.
    if (rows_.lacks_its_end() && !earlier.empty() && stamp.time_ns < earlier.back().time_ns / 2)
      rows_.fail("is cut short");
    return stamp;
  }

  std::filesystem::path recording_;
  bool may_be_torn_;
  CsvRows rows_;
  /// Where each block begins, as far as the file has been read.
  std::vector<CsvRows::Place> blocks_;
};

}  // namespace

std::filesystem::path ids_path(const std::filesystem::path& recording) {
  return recording.string().append(kStampsSuffix);
}

std::filesystem::path gaps_path(const std::filesystem::path& recording) {
  return recording.string().append(kGapsSuffix);
}

std::unique_ptr<StampList> read_stamps_file(const std::filesystem::path& recording, bool may_be_torn,
                                            const std::vector<Field>& recorded) {
  return std::make_unique<StampsFile>(recording, may_be_torn, recorded);
}

void read_gaps_file(const std::filesystem::path& recording, bool may_be_torn, const GapVisitor& visit) {
  const std::filesystem::path path = gaps_path(recording);
  if (std::error_code error; !exists(path, error)) return;
  CsvRows rows(path, {"first", "count", "reason"}, 3, may_be_torn,
               "restore it, or move it away to do without the reasons for gaps");
  while (rows.next()) {
    const std::int64_t first = rows.integer(0, 0, INT64_MAX);
    const std::int64_t count = rows.integer(1, 0, INT64_MAX - first);
    const std::string reason(rows.text(2));
    if (plain_reason(reason) != reason) rows.fail("has no reason such as receiver_full");
    visit({{static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(count)}, reason});
  }
}

}  // namespace framewire
