#include "stages/formats/hdf5/status.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>

#include "stages/formats/hdf5/element_type.h"
#include "stages/formats/hdf5/hdf5.h"
#include "stages/formats/hdf5/masters.h"
#include "stages/formats/hdf5/objects.h"
#include "stages/formats/iso_time.h"

namespace framewire::hdf5 {
namespace {

constexpr const char* kFinishedName = "/entry/framewire/finished";
constexpr const char* kIncompleteName = "/entry/framewire/incomplete";
constexpr const char* kDroppedName = "/entry/framewire/dropped";
constexpr const char* kExpectedName = "/entry/framewire/expected_frames";
constexpr const char* kFirstIdName = "/entry/framewire/first_id";

struct StatusValue {
  const char* name;
  std::string bytes;
  bool is_text = true;
};

StatusValue text_value(const char* name, std::string text, std::size_t room) {
  text.resize(room);
  return {name, std::move(text)};
}

StatusValue number_value(const char* name, std::uint64_t number) {
  return {name, {reinterpret_cast<const char*>(&number), sizeof number}, false};
}

/// In the order of writing, so that one which says that it is finished has the rest.
std::vector<StatusValue> status_values(const RecordingStatus& status) {
  return {text_value("/entry/end_time", status.end_ns ? iso_time(*status.end_ns) : "", 32),
          text_value(kDroppedName, status.dropped ? nlohmann::json(*status.dropped).dump() : "null", 2048),
          number_value(kIncompleteName, status.incomplete), text_value(kStatusName, status.status, 16),
          number_value(kFinishedName, status.finished ? 1 : 0)};
}

void add_value(const Id& file, const StatusValue& value) {
  const Id type = owned(H5Tcopy(value.is_text ? H5T_C_S1 : H5T_STD_U64LE));
  if (value.is_text) checked(H5Tset_size(type.get(), value.bytes.size()));
  const Id dataset = owned(H5Dcreate2(file.get(), value.name, type.get(), owned(H5Screate(H5S_SCALAR)).get(),
                                      H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Dwrite(dataset.get(), type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, value.bytes.data()));
}

Id padded_text_type(std::size_t bytes) {
  Id text = owned(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(text.get(), bytes));
  checked(H5Tset_strpad(text.get(), H5T_STR_NULLPAD));
  return text;
}

std::vector<KeyChange> recorded_changes(const Id& file) {
  constexpr std::uint64_t kMostRows = 1 << 16;
  const Id dataset = find_object(file.get(), kChangesName);
  std::vector<ChangeRow> rows(
      is_dataset(dataset) ? std::min(element_count(shape_of(dataset.get())), kMostRows) : 0);
  if (rows.empty() || rows.size() == kMostRows) return {};
  checked(H5Dread(dataset.get(), change_row_type().get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, rows.data()));
  const auto text = [](const auto& padded) {
    return std::string(padded.data(), ::strnlen(padded.data(), padded.size()));
  };
  std::vector<KeyChange> changes;
  changes.reserve(rows.size());
  for (const ChangeRow& row : rows) changes.push_back({row.from_frame, text(row.key), text(row.value)});
  return changes;
}

/// Nothing if another program has put other data in their place.
std::optional<FrameFormat> recorded_format(const Id& file) {
  const Id frames = find_object(file.get(), kFramesName);
  if (!is_dataset(frames)) return std::nullopt;
  const Shape shape = shape_of(frames.get());
  const auto type = element_type_of(frames.get());
  if (!type || shape.size() < 2 ||
      attribute_text(frames.get(), kFrameRankAttribute) != std::to_string(shape.size() - 1))
    return std::nullopt;
  return FrameFormat{{shape.begin() + 1, shape.end()}, type->dtype};
}

void add_stream_facts(const Id& file, FoundStatus& found) try {
  found.start_time = text_at(file, "/entry/start_time");
  found.expected_frames = number_at(file, kExpectedName);
  found.first_id = number_at(file, kFirstIdName);
  found.part = number_at(file, kPartName);
  found.is_data_file = number_at(file, kWriterName).has_value();
  found.format = recorded_format(file);
  found.changes = recorded_changes(file);
  found.fields = recorded_fields(file);
  found.attributes = nlohmann::json::parse(text_at(file, kAttributesName)).get<TextMap>();
  if (const auto dropped = nlohmann::json::parse(text_at(file, kDroppedName), nullptr, false);
      dropped.is_object())
    found.dropped = dropped.get<std::map<std::string, std::uint64_t>>();
} catch (const nlohmann::json::exception&) {
  found.status = kUnreadable;
}

}  // namespace

std::string text_at(const Id& file, const char* name) {
  const Id dataset = find_object(file.get(), name);
  return is_dataset(dataset) ? dataset_text(dataset.get()) : "";
}

std::optional<std::uint64_t> number_at(const Id& file, const char* name) {
  const Id dataset = find_object(file.get(), name);
  if (!is_dataset(dataset) || !shape_of(dataset.get()).empty()) return std::nullopt;
  std::uint64_t number = 0;
  checked(H5Dread(dataset.get(), H5T_NATIVE_UINT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, &number));
  return number;
}

void add_status(const Id& file, const StreamInfo& stream, const RecordingLayout& layout) {
  for (const StatusValue& value : status_values({})) add_value(file, value);
  if (stream.expected_frames) add_value(file, number_value(kExpectedName, *stream.expected_frames));
  add_value(file, number_value(kFirstIdName, stream.first_id));
  add_value(file, number_value(kPartName, layout.part));
  if (layout.writers) add_value(file, number_value(kWritersName, *layout.writers));
  if (layout.writer) add_value(file, number_value(kWriterName, *layout.writer));
}

Id gap_row_type() {
  const Id text = padded_text_type(sizeof(GapRow::reason));
  Id type = owned(H5Tcreate(H5T_COMPOUND, sizeof(GapRow)));
  checked(H5Tinsert(type.get(), "first", offsetof(GapRow, first), H5T_STD_U64LE));
  checked(H5Tinsert(type.get(), "count", offsetof(GapRow, count), H5T_STD_U64LE));
  checked(H5Tinsert(type.get(), "reason", offsetof(GapRow, reason), text.get()));
  return type;
}

Id change_row_type() {
  Id type = owned(H5Tcreate(H5T_COMPOUND, sizeof(ChangeRow)));
  checked(H5Tinsert(type.get(), "from_frame", offsetof(ChangeRow, from_frame), H5T_STD_U64LE));
  checked(
      H5Tinsert(type.get(), "key", offsetof(ChangeRow, key), padded_text_type(sizeof(ChangeRow::key)).get()));
  checked(H5Tinsert(type.get(), "value", offsetof(ChangeRow, value),
                    padded_text_type(sizeof(ChangeRow::value)).get()));
  return type;
}

std::vector<Field> recorded_fields(const Id& file) {
  const std::string json = text_at(file, kFieldsName);
  return json.empty() ? std::vector<Field>() : parse_fields(json);
}

std::vector<std::uint64_t> find_status_places(const Id& file) {
  std::vector<std::uint64_t> places;
  for (const StatusValue& value : status_values({})) {
    const Id dataset = find_object(file.get(), value.name);
    if (!is_dataset(dataset) || H5Dget_storage_size(dataset.get()) != value.bytes.size()) return {};
    places.push_back(H5Dget_offset(dataset.get()));
    if (places.back() == HADDR_UNDEF) return {};
  }
  return places;
}

void write_status(const std::filesystem::path& recording, const Skeleton& skeleton,
                  const RecordingStatus& status) {
  const UniqueFd fd(::open(recording.c_str(), O_WRONLY | O_CLOEXEC));
  const std::vector<StatusValue> values = status_values(status);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string& bytes = values[i].bytes;
    if (!fd ||
        ::pwrite(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(skeleton.status_places.at(i))) < 0)
      throw_cannot_write(recording, errno);
  }
  if (status.dropped && ::fsync(fd.get()) != 0) throw_cannot_write(recording, errno);
}

std::optional<FoundStatus> read_status(const std::filesystem::path& recording) try {
  const Lock lock;
  const Id file = open_file(recording, H5F_ACC_RDONLY);
  const auto labels = nlohmann::json::parse(text_at(file, "/entry/framewire/metadata"), nullptr, false);
  if (!labels.is_object()) return std::nullopt;
  FoundStatus found{{text_at(file, kStatusName)}, text_at(file, "/entry/title"), labels};
  found.finished = found.status.empty() || number_at(file, kFinishedName).value_or(0) != 0;
  found.incomplete = number_at(file, kIncompleteName).value_or(0);
  add_stream_facts(file, found);
  if (const Id ids = find_object(file.get(), kIdsName); is_dataset(ids))
    found.frames = element_count(shape_of(ids.get()));
  return found;
} catch (const std::exception&) {
  // Whoever reads its frames says what is wrong with it.
  return std::nullopt;
}

}  // namespace framewire::hdf5
