// A plugin with one step, which turns each u16 pixel into `white` minus itself.
#include <framewire/plugin.h>

using namespace framewire;

#ifdef WITH_CUDA
constexpr bool kWithCuda = true;
#else
constexpr bool kWithCuda = false;
#endif
void invert_on_gpu(const std::uint16_t* in, std::uint16_t* out, std::size_t count, int white, void* stream);

class Inverter final : public Transform {
 public:
  Inverter(std::size_t count, int white) : count_(count), white_(white) {}

  void launch(const Launch& launch) override {
    const auto* in = launch.input.at<std::uint16_t>(launch.frame.place);
    auto* out = launch.output.at<std::uint16_t>(launch.frame.place);
    if constexpr (kWithCuda) {
      if (launch.stream != nullptr) return invert_on_gpu(in, out, count_, white_, launch.stream);
    }
    for (std::size_t i = 0; i < count_; ++i) out[i] = std::max(white_ - in[i], 0);
  }

 private:
  std::size_t count_;
  int white_;
};

class Invert final : public TransformType {
 public:
  std::string name() const override { return "invert"; }
  std::string summary() const override { return "Makes a negative."; }
  std::vector<Key> keys() const override {
    return {{"white", kinds::integer(1, 65535), "The value that becomes 0.", "65535"}};
  }
  bool has_cuda_path() const override { return kWithCuda; }

  Binding bind(const StepGroup& /*steps*/, const FrameFormat& input) const override {
    if (input.dtype != DType::u16) throw InputError("takes u16 frames; put 'convert' before it");
    return {.output = input};
  }

  std::unique_ptr<Transform> make(const StepGroup& steps, const FrameFormat& input, Device&) const override {
    return std::make_unique<Inverter>(input.elements(), steps.front()->options.get<std::int64_t>("white"));
  }
};

FRAMEWIRE_PLUGIN(registry) { registry.add(std::make_unique<Invert>()); }
