#pragma once

#include "framewire/source.h"

namespace framewire {

/// What the sources that make their frames on this host have in common.
class LocalSourceType : public SourceType {
 public:
  Placement placement(const StepConfig& config) const final;
  /// Those of the keys `radar`, `invalid` and `geometry`.
  TextMap attributes(const StepConfig& config) const override;
  std::optional<std::vector<Field>> fields(const StepConfig& /*config*/) const override {
    return std::vector<Field>();
  }
  void check(const StepConfig& config) const override;
  std::uint32_t slots(const StepConfig& config, const RingRequest& request) const final;

 protected:
  virtual std::uint32_t automatic_slots(const StepConfig& config, const RingRequest& request) const;
  /// Those of the keys `radar` and `invalid`, for a source that has a geometry to add before it follows
  /// that key.
  static TextMap given_attributes(const StepConfig& config);
  /// Throws a KeyError unless they fit in a hello.
  static void check_stream_text(const StepConfig& config, const std::string& name, const TextMap& metadata);
  /// `own` followed by the shared keys.
  static std::vector<Key> with_shared_keys(std::vector<Key> own);
  StreamInfo stream_for(const StepConfig& config, FrameFormat format,
                        std::optional<std::uint64_t> frames) const;
};

/// The `memory` key: the type is SourceType::Placement, and `auto` means `automatic`.
KeyKind memory_kind(SourceType::Placement automatic);

}  // namespace framewire
