#include "tests/model/late_stream.h"

#include <deque>
#include <functional>
#include <stdexcept>

namespace framewire::model {
namespace {

struct Backlog {
  std::deque<std::function<void()>> waiting;
  std::size_t done = 0;

  std::size_t end() const { return done + waiting.size(); }
  void run_until(std::size_t position) {
    for (; done < position; ++done, waiting.pop_front()) waiting.front()();
  }
};

class LateFence final : public Fence {
 public:
  void place(std::shared_ptr<Backlog> backlog) {
    backlog_ = std::move(backlog);
    position_ = backlog_->end();
    asked_ = false;
  }

  bool reached() override {
    if (!backlog_) return true;
    if (!std::exchange(asked_, true)) return false;
    backlog_->run_until(position_);
    return true;
  }

 private:
  std::shared_ptr<Backlog> backlog_;
  std::size_t position_ = 0;
  bool asked_ = false;
};

class LateStream final : public GpuStream {
 public:
  explicit LateStream(FakeGpu& gpu) : gpu_(gpu) {}
  ~LateStream() override { synchronize(); }

  void copy(void* to, const void* from, std::size_t bytes) override {
    backlog_->waiting.emplace_back([&gpu = gpu_, to, from, bytes] { gpu.copy_at_once(to, from, bytes); });
  }
  void record(Fence& fence) override { static_cast<LateFence&>(fence).place(backlog_); }
  void synchronize() override { backlog_->run_until(backlog_->end()); }
  void check_health() override {}

  void* native() override { refuse(); }
  void call_on_host(void (* /*function*/)(void*), void* /*argument*/) override { refuse(); }
  void wait_for_word(const void* /*word*/, std::uint32_t /*value*/) override { refuse(); }
  void write_word(void* /*word*/, std::uint32_t /*value*/) override { refuse(); }

 private:
  [[noreturn]] static void refuse() {
    throw std::logic_error("a pipeline on a FakeGpu can have no transforms");
  }

  FakeGpu& gpu_;
  std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
};

}  // namespace

std::unique_ptr<GpuStream> make_late_stream(FakeGpu& gpu) { return std::make_unique<LateStream>(gpu); }

std::unique_ptr<Fence> make_late_fence() { return std::make_unique<LateFence>(); }

}  // namespace framewire::model
