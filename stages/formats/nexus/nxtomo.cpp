#include <fmt/core.h>

#include "stages/diffraction/experiment.h"
#include "stages/formats/nexus/draft.h"

namespace framewire::nexus {
namespace {

/// NXtomo has it in the instrument.
void move_source(Draft& draft) {
  erase_branch(draft.tree, "instrument/source");
  Tree moved;
  for (const auto& [name, item] : draft.tree) {
    if (name == "source" || name.starts_with("source/")) moved["instrument/" + name] = item;
  }
  erase_branch(draft.tree, "source");
  draft.tree.merge(moved);
}

void add_image_keys(Draft& draft) {
  for (const char* key : kImageKeyFields) {
    const std::string name = fmt::format("{}/{}", kDetectorGroup, key);
    if (find_field(draft.stream.fields, key)) draft.link(fmt::format("data/{}", key), name, name);
  }
  if (find_field(draft.stream.fields, kImageKeyField)) return;
  // Every frame is a projection then.
  const std::string name = "instrument/detector/image_key";
  draft.add_column(name, DType::i64, [](const FrameStamp&) { return 0; }, {});
  draft.link(name, "data/image_key", name);
}

}  // namespace

void draft_nxtomo(Draft& draft) {
  const StreamInfo& stream = draft.stream;
  if (stream.format.shape.size() != 2 || traits_of(stream.format.dtype).complex)
    throw InputError(
        fmt::format("NXtomo holds real images of one plane, and these frames are {}; leave this out",
                    to_string(stream.format.with(Codec::none))));
  if (find_field(stream.fields, "rotation_angle"))
    throw InputError("NXtomo makes 'rotation_angle' of the field 'angle'; give the field that name instead");
  move_source(draft);
  draft.link("data/data", "instrument/detector/data", "instrument/detector/data");
  add_image_keys(draft);
  if (auto angle = draft.starting_angle()) {
    draft.add_column("sample/rotation_angle", DType::f64, std::move(angle), {{"units", "degree"}});
    draft.link("sample/rotation_angle", "data/rotation_angle", "sample/rotation_angle");
  } else {
    draft.lacks.emplace_back(
        "NXtomo needs each frame's angle; give the source that field, as with 'fields: {angle: "
        "/exchange/theta}', "
        "or set the detector's goniometer");
  }
  for (const char* axis : kTomoTranslations) {
    if (auto place = draft.field_in(kSampleFieldPrefix + std::string(axis), "m"))
      draft.add_column(fmt::format("sample/{}", axis), DType::f64, std::move(place), {{"units", "m"}});
  }
}

}  // namespace framewire::nexus
