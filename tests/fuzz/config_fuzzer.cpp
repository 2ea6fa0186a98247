// A config, checked and planned as `check` does. Its last line is a --set if it begins with '!'.
#include "config/loader/load_config.h"
#include "pipeline/base/core/log.h"
#include "pipeline/engine/plan/planner.h"
#include "stages/builtin_steps.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

void fuzz_config(std::span<const std::byte> bytes) try {
  static const Registry registry = builtin_steps();
  log::set_level(log::Level::error);
  std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::vector<std::string> overrides;
  if (const std::size_t mark = text.rfind("\n!"); mark != std::string::npos) {
    overrides.push_back(text.substr(mark + 2));
    text.resize(mark);
  }
  const PipelineConfig config = parse_config(text, "fuzzed.yaml", registry, overrides);
  const FrameFormat format =
      config.source_type().format(config.source()).value_or(FrameFormat{{8, 8}, DType::u16});
  allocations_of(make_plan(config, {format}, bytes.size() % 2 == 0));
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_config)
