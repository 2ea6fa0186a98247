#pragma once

#include "stages/formats/frame_file_spec.h"
#include "stages/formats/input_watch.h"

namespace framewire {

/// One of the files that `spec` names, with the reader of its format. With `is_again`, only its values are
/// wanted.
std::unique_ptr<ArrayReader> open_file(const FrameFileSpec& spec, const std::filesystem::path& path,
                                       const std::shared_ptr<InputWatch>& watch, bool is_again = false);

}  // namespace framewire
