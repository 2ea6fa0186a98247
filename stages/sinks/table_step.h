// What the transforms whose results are rows of a table have in common.
#pragma once

#include "pipeline/step/step_type.h"
#include "stages/sinks/recording_keys.h"
#include "stages/sinks/table_file.h"

namespace framewire {

/// Its table is null if the step has no `path`.
class TableRecorder : public Recorder {
 public:
  explicit TableRecorder(std::unique_ptr<TableFile> table) : table_(std::move(table)) {}

  std::optional<RecordedFrames> take_recorded_before() final {
    return table_ ? table_->recording().take_recorded_before() : std::nullopt;
  }
  void check_earlier(std::uint64_t completed) final {
    if (table_) table_->recording().check_earlier(completed);
  }
  void note_drop(Range ids, const std::string& reason) final {
    if (table_) table_->recording().note_drop(ids, reason);
  }
  void commit() final {
    if (table_) table_->recording().commit();
  }
  void close(Status stream_status) final {
    if (table_) table_->recording().close(stream_status);
  }
  void conclude(const StreamEnd& end) final {
    if (table_) table_->recording().conclude(end);
  }
  void forget_stream() final {
    if (table_) table_->recording().forget_stream();
  }
  std::vector<StepReport::Output> outputs() const final {
    return table_ ? table_->recording().outputs() : std::vector<StepReport::Output>();
  }

 protected:
  TableFile* table() const { return table_.get(); }

 private:
  std::unique_ptr<TableFile> table_;
};

template <class Base>
class TableStep : public Base {
 public:
  bool changes_frames() const override { return false; }

  void check(const StepConfig& config) const override {
    if (const auto path = config.options.find<OutputPath>("path")) TableFile::check(*path);
  }

  std::vector<FileUse> files(const StepConfig& config, const StreamInfo* stream) const final {
    return recording_files(config, stream, TableFile::files_of);
  }

  bool may_write(const StepConfig& config, const std::filesystem::path& path) const final {
    const auto pattern = config.options.find<OutputPath>("path");
    return pattern && may_be_file_of(*pattern, path);
  }

  bool has_output(const StepConfig& config) const final {
    return config.options.find<OutputPath>("path").has_value();
  }

 protected:
  static std::vector<Key> with_table_keys(std::vector<Key> own) {
    for (Key& key : recording_keys("A .jsonl or .csv file. With none, only the report has figures, for all "
                                   "the frames that it covers.",
                                   false))
      own.push_back(std::move(key));
    return own;
  }

  static std::unique_ptr<TableFile> open_table(const StepConfig& config, const StreamInfo& stream,
                                               const std::vector<TableFile::Column>& columns,
                                               const RunControl& control,
                                               TableFile::Rows rows = TableFile::Rows::one_a_frame) {
    if (!config.options.find<OutputPath>("path")) return nullptr;
    return std::make_unique<TableFile>(config, stream, columns, control, rows);
  }
};

}  // namespace framewire
