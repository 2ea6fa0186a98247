#include <kiss_fft.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "pipeline/base/core/parallel.h"
#include "stages/radar/fft.h"

namespace framewire::radar {
namespace {

class KissPlan {
 public:
  explicit KissPlan(std::size_t length)
      : plan_(kiss_fft_alloc(static_cast<int>(length), 0, nullptr, nullptr), std::free) {
    if (!plan_) throw std::bad_alloc();
  }

  void forward(const Complex* from, Complex* to) const {
    static_assert(sizeof(kiss_fft_cpx) == sizeof(Complex));
    kiss_fft(plan_.get(), reinterpret_cast<const kiss_fft_cpx*>(from), reinterpret_cast<kiss_fft_cpx*>(to));
  }

 private:
  std::unique_ptr<kiss_fft_state, void (*)(void*)> plan_;
};

/// KISS FFT's time grows with the length's prime factors. Above this one, a convolution is quicker.
bool has_large_factor(std::size_t length) {
  constexpr std::size_t kLargestQuickFactor = 31;
  for (std::size_t factor = 2; factor <= kLargestQuickFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

class CpuFft final : public Fft {
 public:
  explicit CpuFft(const FftLayout& layout)
      : layout_(layout),
        padded_(has_large_factor(layout.length) ? quick_fft_length(2 * layout.length - 1) : layout.length),
        plan_(padded_) {
    if (padded_ != layout.length) prepare_convolution();
  }

  void run(Complex* data, Direction direction, void* /*stream*/) override {
    constexpr std::size_t kValuesPerTask = 1 << 15;
    const std::size_t each = std::max<std::size_t>(kValuesPerTask / padded_ / together(), 1) * together();
    parallel_for((layout_.count + each - 1) / each, [&](std::size_t task) {
      std::vector<Complex> space((together() + 1) * padded_);
      const std::size_t end = std::min(layout_.count, (task + 1) * each);
      for (std::size_t first = task * each; first < end; first += together())
        run_some(data + first * layout_.distance, std::min(together(), end - first), direction, space.data());
    });
  }

 private:
  /// Columns are taken a cache line at a time.
  std::size_t together() const { return layout_.stride == 1 ? 1 : 8; }

  /// Bluestein's: the transform is a chirp, times the convolution of the values times that chirp with its
  /// conjugate.
  void prepare_convolution() {
    const std::size_t length = layout_.length;
    std::vector<Complex> kernel(padded_);
    for (std::size_t i = 0; i < length; ++i) {
      const double angle =
          -std::numbers::pi * static_cast<double>(i * i % (2 * length)) / static_cast<double>(length);
      chirp_.push_back({static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
      kernel[i] = kernel[(padded_ - i) % padded_] = chirp_[i].conjugate() * (1 / static_cast<float>(padded_));
    }
    kernel_spectrum_.resize(padded_);
    plan_.forward(kernel.data(), kernel_spectrum_.data());
  }

  void run_some(Complex* data, std::size_t count, Direction direction, Complex* space) const {
    // The inverse is the conjugate of the conjugate's transform.
    const auto turned = [&](Complex value) {
      return direction == Direction::inverse ? value.conjugate() : value;
    };
    for (std::size_t i = 0; i < layout_.length; ++i) {
      for (std::size_t one = 0; one < count; ++one)
        space[(one + 1) * padded_ + i] = turned(data[one * layout_.distance + i * layout_.stride]);
    }
    for (std::size_t one = 0; one < count; ++one) forward(space + (one + 1) * padded_, space + one * padded_);
    for (std::size_t i = 0; i < layout_.length; ++i) {
      for (std::size_t one = 0; one < count; ++one)
        data[one * layout_.distance + i * layout_.stride] = turned(space[one * padded_ + i]);
    }
  }

  /// Spoils `from`.
  void forward(Complex* from, Complex* to) const {
    if (chirp_.empty()) return plan_.forward(from, to);
    for (std::size_t i = 0; i < padded_; ++i) from[i] = i < chirp_.size() ? from[i] * chirp_[i] : Complex{};
    plan_.forward(from, to);
    for (std::size_t i = 0; i < padded_; ++i) from[i] = (to[i] * kernel_spectrum_[i]).conjugate();
    plan_.forward(from, to);
    for (std::size_t i = 0; i < chirp_.size(); ++i) to[i] = to[i].conjugate() * chirp_[i];
  }

  FftLayout layout_;
  std::size_t padded_;
  KissPlan plan_;
  std::vector<Complex> chirp_;
  std::vector<Complex> kernel_spectrum_;
};

}  // namespace

std::unique_ptr<Fft> make_cpu_fft(const FftLayout& layout) { return std::make_unique<CpuFft>(layout); }

std::size_t quick_fft_length(std::size_t length) {
  std::size_t best = SIZE_MAX;
  for (std::size_t fives = 1; fives < 5 * length; fives *= 5) {
    for (std::size_t threes = fives; threes < 3 * length || threes == fives; threes *= 3) {
      std::size_t candidate = threes;
      while (candidate < length) candidate *= 2;
      best = std::min(best, candidate);
    }
  }
  return best;
}

}  // namespace framewire::radar
