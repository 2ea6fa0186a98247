#pragma once

#include "pipeline/engine/step/recording_sink.h"
#include "stages/recording/output_path.h"

namespace framewire {

/// OutputPath
KeyKind output_path_kind();

/// `path`, whose type is OutputPath, `overwrite` and `on_error`: the keys of a step that writes.
std::vector<Key> recording_keys(std::string path_help, bool path_is_required);

/// Whether some stream would record at `path`, or keep a recording's status there.
bool may_be_file_of(const OutputPath& pattern, const std::filesystem::path& path);

}  // namespace framewire
