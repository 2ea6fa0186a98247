#include "stages/formats/hdf5/recorded.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "pipeline/base/core/tally.h"
#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/hdf5/skeleton.h"
#include "stages/formats/hdf5/status.h"
#include "stages/formats/hdf5/storage.h"
#include "stages/formats/input_file.h"

namespace framewire::hdf5 {
namespace {

template <class Work>
auto naming_recording(const std::filesystem::path& recording, Work work) {
  const Lock lock;
  try {
    return work();
  } catch (const InputError& error) {
    throw_bad_file(recording, error.what());
  }
}

/// A dataset of one axis. One that is absent has no rows.
class RecordedColumn {
 public:
  RecordedColumn(const Id& file, const std::string& name) : dataset_(find_object(file.get(), name)) {
    if (!dataset_) return;
    const Shape shape = is_dataset(dataset_) ? shape_of(dataset_.get()) : Shape();
    if (shape.size() != 1) throw InputError(fmt::format("has no list in '{}'; restore the file", name));
    rows_ = shape[0];
  }

  bool exists() const { return static_cast<bool>(dataset_); }
  std::uint64_t rows() const { return rows_; }

  template <class Row>
  std::vector<Row> read(Range rows, hid_t type) const {
    std::vector<Row> values(rows.count);
    if (!exists()) return values;
    const hsize_t start = rows.first;
    const hsize_t count = rows.count;
    const Id space = owned(H5Dget_space(dataset_.get()));
    checked(H5Sselect_hyperslab(space.get(), H5S_SELECT_SET, &start, nullptr, &count, nullptr));
    checked(
        H5Dread(dataset_.get(), type, make_space({count}).get(), space.get(), H5P_DEFAULT, values.data()));
    return values;
  }

 private:
  Id dataset_;
  std::uint64_t rows_ = 0;
};

class NexusStamps final : public StampList {
 public:
  NexusStamps(std::filesystem::path path, const Id& file, const std::vector<Field>& recorded)
      : path_(std::move(path)), ids_(file, kIdsName), times_(file, kTimesName), gaps_(file, kGapsName) {
    if (RecordedColumn(file, name_in_data(kMissingBandsField)).exists())
      fields_.push_back({kMissingBandsField, DType::u64});
    std::ranges::copy_if(recorded, std::back_inserter(fields_),
                         [](const Field& one) { return one.name != kMissingBandsField; });
    for (const Field& field : fields_) {
      if (!columns_.emplace_back(file, name_in_data(field.name)).exists())
        throw InputError(fmt::format("has lost '{}'; restore it", name_in_data(field.name)));
    }
  }

  void read_gaps(const GapVisitor& visit) const override {
    naming_recording(path_, [&] {
      const Id type = gap_row_type();
      for (std::uint64_t first = 0; first < gaps_.rows(); first += kGapsPerChunk) {
        for (const GapRow& row :
             gaps_.read<GapRow>({first, std::min(kGapsPerChunk, gaps_.rows() - first)}, type.get())) {
          // After a loss of power, the last rows can still be zeros.
          if (row.count == 0) return;
          if (row.first >= kEndOfIds || row.count > kEndOfIds - row.first)
            throw InputError("has a gap past frame 2^63; restore it");
          const std::string reason(row.reason.data(), ::strnlen(row.reason.data(), row.reason.size()));
          visit({{row.first, row.count}, plain_reason(reason)});
        }
      }
    });
  }

 private:
  void load(std::uint64_t block, std::vector<FrameStamp>& stamps) override {
    std::uint64_t all = std::min(ids_.rows(), times_.rows());
    for (const RecordedColumn& column : columns_) all = std::min(all, column.rows());
    if (block * kBlockRows >= all) return;
    const Range rows{block * kBlockRows, std::min(kBlockRows, all - block * kBlockRows)};
    naming_recording(path_, [&] {
      const auto ids = ids_.read<std::uint64_t>(rows, H5T_NATIVE_UINT64);
      const auto times = times_.read<std::int64_t>(rows, H5T_NATIVE_INT64);
      if (std::ranges::max(ids) >= kEndOfIds) throw InputError("has a frame ID of 2^63 or more; restore it");
      for (std::size_t i = 0; i < rows.count; ++i) stamps.push_back({ids[i], times[i]});
      for (std::size_t field = 0; field < fields_.size(); ++field) {
        const DType dtype = fields_[field].dtype;
        const auto bits = columns_[field].read<std::uint64_t>(rows, make_type(dtype).get());
        for (std::size_t i = 0; i < rows.count; ++i)
          stamps[i].fields.push_back(Number::from_bits(dtype, bits[i]));
      }
    });
  }

  std::filesystem::path path_;
  RecordedColumn ids_;
  RecordedColumn times_;
  std::vector<RecordedColumn> columns_;
  RecordedColumn gaps_;
};

}  // namespace

bool names_recorded_frames(const std::filesystem::path& recording, const std::string& dataset) {
  const std::string name = name_in("/", dataset);
  if (name == "/" || name == "/entry" || name == "/entry/data") return true;
  return naming_recording(recording, [&] {
    const Id file = open_file(recording, H5F_ACC_RDONLY);
    Id named = find_object(file.get(), name);
    // The group of a second name holds nothing else.
    while (named && !is_dataset(named)) {
      const std::vector<std::string> members = members_of(named.get());
      if (members.size() != 1 || H5Iget_type(named.get()) != H5I_GROUP) return false;
      Id inner(H5Oopen(named.get(), members[0].c_str(), H5P_DEFAULT));
      if (inner && !is_dataset(inner)) return false;
      named = std::move(inner);
    }
    const Id frames = find_object(file.get(), kFramesName);
    return named && frames && address_of(named.get()) == address_of(frames.get());
  });
}

bool has_no_recorded_frames(const std::filesystem::path& recording) {
  return naming_recording(recording, [&] {
    const Id file = open_file(recording, H5F_ACC_RDONLY);
    const Id frames = find_object(file.get(), kFramesName);
    return is_dataset(frames) && element_count(shape_of(frames.get())) == 0;
  });
}

std::unique_ptr<StampList> read_stamps(const std::filesystem::path& recording,
                                       const std::vector<Field>& recorded) {
  return naming_recording(recording, [&] {
    return std::make_unique<NexusStamps>(recording, open_file(recording, H5F_ACC_RDONLY), recorded);
  });
}

FieldSeries read_field(const std::filesystem::path& file, const std::string& dataset, std::uint64_t frames) {
  const std::string name = name_in("/", dataset);
  FieldSeries values;
  naming_recording(file, [&] {
    const Id opened = open_file(file, H5F_ACC_RDONLY);
    const Id found = find_object(opened.get(), name);
    if (!is_dataset(found))
      throw InputError(fmt::format("has no dataset '{}'; 'h5ls -r' lists those that it has", name));
    const auto type = element_type_of(found.get());
    const Shape shape = shape_of(found.get());
    const std::uint64_t count = element_count(shape);
    if (!type || traits_of(type->dtype).complex)
      throw InputError(fmt::format("has no real numbers in '{}'", name));
    if (count != 1 && (count != frames || shape.front() != frames)) {
      throw InputError(
          fmt::format("has {} frames, and {} numbers in '{}'; name a dataset with one for each frame", frames,
                      to_string(shape), name));
    }
    Storage storage;
    if (const Shortfall lack = check_storage(found.get(), name, storage); !lack.why.empty())
      throw InputError(lack.why);
    const ExpectedChunks expected(storage.chunks);
    values.field.dtype = find_dtype(traits_of(type->dtype).kind, 8, false).value();
    values.field.unit = attribute_text(found.get(), "units").value_or("");
    std::vector<std::uint64_t> bits(count);
    checked(H5Dread(found.get(), make_type(values.field.dtype).get(), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                    bits.data()));
    for (const std::uint64_t one : bits) values.numbers.push_back(Number::from_bits(values.field.dtype, one));
  });
  return values;
}

void read_gaps(const std::filesystem::path& recording, const GapVisitor& visit) {
  read_stamps(recording)->read_gaps(visit);
}

}  // namespace framewire::hdf5
