#include "stages/recording/recording_keys.h"

#include "framewire/keys.h"
#include "stages/formats/recording_status.h"

namespace framewire {

KeyKind output_path_kind() {
  return {"a path, which may hold {stream}, {time}, {part} and {meta.KEY}", [](const Node& node) {
            kinds::path().parse(node);
            return std::any(OutputPath(node.location.folder, node.text));
          }};
}

std::vector<Key> recording_keys(std::string path_help, bool path_is_required) {
  return {{"path", output_path_kind(), std::move(path_help), "", path_is_required},
          {"overwrite", kinds::boolean(), "Replaces a file that exists, once the stream has ended well.",
           "false"},
          {"on_error", kinds::named<OnError>({{"fail", OnError::fail}, {"disable", OnError::disable}}),
           "When it cannot write, as on a full disk: fails the stream, or lets that go on without this step.",
           "fail"}};
}

bool may_be_file_of(const OutputPath& pattern, const std::filesystem::path& path) {
  return pattern.could_be(path) || (path.native().ends_with(kStatusSuffix) &&
                                    pattern.could_be(path.parent_path() / path.stem().stem()));
}

}  // namespace framewire
