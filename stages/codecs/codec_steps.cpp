// The steps that the planner puts in to decode and encode.
#include "stages/codecs/codec_steps.h"

#include <fmt/core.h>

#include "pipeline/base/core/limits.h"
#include "stages/codecs/bitshuffle.h"
#include "stages/codecs/gpu_codec.h"
#include "stages/compute/transforms.h"

namespace framewire {
namespace {

[[noreturn]] void throw_for(const Launch& launch, const char* fault) {
  throw InputError(fmt::format("frame {}: {}", launch.frame.id, fault));
}

/// Has a word for each lane, in which the GPU tells the host how it went.
class GpuCodec : public Transform {
 public:
  GpuCodec(const FrameFormat& format, Device& device)
      : array_(format.with(Codec::none)),
        words_(device.allocate(kMaxSlots * sizeof(std::uint32_t), Memory::pinned, false)) {}

 protected:
  GpuChunk work_for(const Launch& launch, const Operand& array, const Operand& chunk) const {
    const FramePlace place = launch.frame.place;
    return {array.at<std::byte>(place),
            static_cast<std::uint32_t>(array_.bytes()),
            static_cast<std::uint32_t>(size_of(array_.dtype)),
            chunk.at<std::byte>(place),
            launch.scratch.at<std::byte>(place),
            launch.stream};
  }

  std::uint32_t& word_of(const Launch& launch) const {
    return words_.as<std::uint32_t>()[launch.frame.place.lane];
  }

 private:
  FrameFormat array_;
  Buffer words_;
};

class GpuDecoder final : public GpuCodec {
 public:
  using GpuCodec::GpuCodec;

  void launch(const Launch& launch) override {
    if constexpr (FRAMEWIRE_WITH_CUDA != 0)
      work_for(launch, launch.output, launch.input).decode(launch.stamp->bytes, &word_of(launch));
  }

  void complete(const Launch& launch) override {
    if (word_of(launch) != 0) throw_for(launch, "a compressed chunk is damaged");
  }
};

class GpuEncoder final : public GpuCodec {
 public:
  using GpuCodec::GpuCodec;

  void launch(const Launch& launch) override {
    if constexpr (FRAMEWIRE_WITH_CUDA != 0)
      work_for(launch, launch.input, launch.output).encode(&word_of(launch));
  }

  void complete(const Launch& launch) override { *launch.output_bytes = word_of(launch); }
};

/// No config names it, so it has no keys and no steps.
class CodecStep : public TransformType {
 public:
  std::string summary() const final { return {}; }
  std::vector<Key> keys() const final { return {}; }
};

class Decode final : public CodecStep {
 public:
  std::string name() const override { return "decode"; }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    const FrameFormat array = input.with(Codec::none);
    return {
        .output = array, .scratch_bytes = GpuChunk::decoder_scratch_bytes(array.bytes()), .reentrant = true};
  }

  std::unique_ptr<Transform> make(const StepGroup& /*steps*/, const FrameFormat& input,
                                  Device& device) const override {
    if (device.gpu() != nullptr) return std::make_unique<GpuDecoder>(input, device);
    return std::make_unique<FunctionTransform>([array = input.with(Codec::none)](const Launch& launch) {
      const std::span chunk(launch.input.at<const std::byte>(launch.frame.place), launch.stamp->bytes);
      try {
        check_bslz4(chunk, size_of(array.dtype), array.bytes());
        decode_bslz4(chunk, size_of(array.dtype),
                     {launch.output.at<std::byte>(launch.frame.place), array.bytes()});
      } catch (const InputError& error) {
        throw_for(launch, error.what());
      }
    });
  }
};

class Encode final : public CodecStep {
 public:
  std::string name() const override { return "encode"; }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    return {.output = input.with(Codec::bslz4),
            .scratch_bytes = GpuChunk::encoder_scratch_bytes(input.bytes())};
  }

  std::unique_ptr<Transform> make(const StepGroup& /*steps*/, const FrameFormat& input,
                                  Device& device) const override {
    if (device.gpu() != nullptr) return std::make_unique<GpuEncoder>(input, device);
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
