// The steps that the planner puts in to decode and encode.
#include "stages/codecs/codec_steps.h"

#include <fmt/core.h>

#include "stages/codecs/bitshuffle.h"
#include "stages/compute/transforms.h"

namespace framewire {
namespace {

/// No config names it, so it has no keys and no steps.
class CodecStep : public TransformType {
 public:
  std::string summary() const final { return {}; }
  std::vector<Key> keys() const final { return {}; }
  bool has_cuda_path() const final { return false; }
};

class Decode final : public CodecStep {
 public:
  std::string name() const override { return "decode"; }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    return {.output = input.with(Codec::none), .reentrant = true};
  }

  std::unique_ptr<Transform> make(const StepGroup& /*steps*/, const FrameFormat& input,
                                  Device& /*device*/) const override {
    return std::make_unique<FunctionTransform>([array = input.with(Codec::none)](const Launch& launch) {
      const std::span chunk(launch.input.at<const std::byte>(launch.frame.place), launch.stamp->bytes);
      try {
        check_bslz4(chunk, size_of(array.dtype), array.bytes());
        decode_bslz4(chunk, size_of(array.dtype),
                     {launch.output.at<std::byte>(launch.frame.place), array.bytes()});
      } catch (const InputError& error) {
        throw InputError(fmt::format("frame {}: {}", launch.frame.id, error.what()));
      }
    });
  }
};

class Encode final : public CodecStep {
 public:
  std::string name() const override { return "encode"; }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    return {.output = input.with(Codec::bslz4)};
  }

  std::unique_ptr<Transform> make(const StepGroup& /*steps*/, const FrameFormat& input,
                                  Device& /*device*/) const override {
    return std::make_unique<FunctionTransform>(
        [bytes = input.bytes(), encoder = Bslz4Encoder(size_of(input.dtype))](const Launch& launch) mutable {
          const FramePlace place = launch.frame.place;
          *launch.output_bytes = static_cast<std::uint32_t>(encoder.encode(
              {launch.input.at<const std::byte>(place), bytes}, launch.output.at<std::byte>(place)));
        });
  }
};

}  // namespace

KeyKind codec_kind() { return kinds::named<Codec>({{"none", Codec::none}, {"bslz4", Codec::bslz4}}); }

void add_codecs(Registry& registry) {
  registry.implied.decode = std::make_shared<Decode>();
  registry.implied.encode = std::make_shared<Encode>();
}

}  // namespace framewire
