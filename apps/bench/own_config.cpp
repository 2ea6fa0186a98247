#include "apps/bench/own_config.h"

#include <algorithm>

#include "config/loader/load_config.h"
#include "config/loader/step_names.h"
#include "pipeline/base/core/text.h"
#include "pipeline/engine/plan/device_choice.h"
#include "stages/builtin_steps.h"

namespace framewire::bench {
namespace {

bool writes_files(const std::vector<Key>& keys) {
  return std::ranges::any_of(keys, [](const Key& key) { return key.name == "overwrite"; });
}

}  // namespace

OwnConfig::OwnConfig(const std::filesystem::path& file, std::vector<std::string> overrides, const Rig& rig,
                     trials::Peer& peer)
    : registry_(builtin_steps()) {
  const trials::Channels channels = peer.channels(rig.transports.front());
  const Node tree = load_config_tree(file, overrides);
  const Node pipeline = tree.find("pipeline") != nullptr ? *tree.find("pipeline") : Node();
  const std::vector<std::string> names = step_names(pipeline);
  bool receives = false;
  unsigned sends = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Node* written_type = pipeline.items[i].find("type");
    const StepType* type = written_type != nullptr ? registry_.find(lowercase(written_type->text)) : nullptr;
    if (type == nullptr) continue;
    receives |= type->name() == "receive";
    sends += type->name() == "send" ? 1 : 0;
    if (sends > 1)
      throw InputError(
          "bench has one peer, so it measures a config with at most one 'send'; remove the others");
    if (type->name() == "receive" || type->name() == "send") {
      std::ranges::move(channels.overrides(names[i], receives ? sends : 0), std::back_inserter(overrides));
    }
    if (const Node* path = pipeline.items[i].find("path");
        path != nullptr && writes_files(registry_.keys_of(*type))) {
      overrides.push_back(names[i] + ".path=" + scratch_path(*path));
      overrides.push_back(names[i] + ".overwrite=true");
    }
  }
  config_ = load_config(file, registry_, overrides);

  describe_case(rig, receives, sends > 0);
}

void OwnConfig::describe_case(const Rig& rig, bool receives, bool sends) {
  const DeviceDecision device = decide_device(config_);
  if (device.missing) throw InputError(*device.missing);
  const auto placement = config_.source_type().placement(config_.source());
  const bool on_gpu = device.use_gpu && placement != SourceType::Placement::host;
  // A receiver that names no format is fed reference frames.
  const FrameFormat format =
      config_.source_type()
          .format(config_.source())
          .value_or(FrameFormat{config_.source().options.find<Shape>("shape").value_or(Shape{4096, 4096}),
                                config_.source().options.find<DType>("dtype").value_or(DType::u16)});
  case_ = one_way(rig, rig.transports.front(), !receives && on_gpu, receives && on_gpu, kMiB);
  for (trials::End* end : {case_.near.data(), case_.far.data()}) {
    end->shape = format.shape;
    end->dtype = format.dtype;
  }
  trials::End drain = case_.far[0];
  drain.takes_unknown = true;
  drain.on_gpu = false;
  drain.opens_gpu = device.use_gpu && case_.transport == trials::Transport::shm;
  drain.channel = receives ? 1 : 0;
  if (receives) std::swap(case_.near, case_.far);
  if (!receives) case_.far.clear();
  if (sends) case_.far.push_back(drain);
  case_.group = "config";
  case_.name = config_.file.filename();
  case_.config = &config_;
  case_.config_uses_gpu = device.use_gpu;
}

std::string OwnConfig::scratch_path(const Node& path) {
  const std::filesystem::path wanted = std::filesystem::absolute(path.location.folder / path.text);
  std::filesystem::path folder = wanted.parent_path();
  while (!std::filesystem::is_directory(folder)) folder = folder.parent_path();
  return scratch_.emplace_back(folder) / ("{part}" + wanted.extension().string());
}

}  // namespace framewire::bench
