#include <gtest/gtest.h>

#include "framewire/assembler.h"
#include "pipeline/base/device/host_memory.h"
#include "tests/scheduling/steps.h"

namespace framewire::scheduling {
namespace {

constexpr std::uint64_t kFirstId = 100;
constexpr std::uint32_t kIds = 40;

/// Has each ID's frame, a gap or nothing, in any order, and some of them twice.
class Shuffler final : public Assembler {
 public:
  Shuffler(unsigned seed, std::map<std::uint64_t, std::string>& fates) : random_(seed), fates_(fates) {}

  std::optional<StreamInfo> await_stream(Intake& /*intake*/) override {
    return StreamInfo{.format = one_number, .first_id = kFirstId, .expected_frames = kIds};
  }

  void run(Intake& intake) override {
    for (std::uint32_t tries = 0; tries < 2 * kIds; ++tries) {
      const std::uint64_t id = kFirstId - 2 + random_() % (kIds + 4);
      const bool is_new = id >= kFirstId && id < kFirstId + kIds && !fates_.contains(id);
      const bool drops = random_() % 4 == 0;
      EXPECT_EQ(drops ? intake.drop({id, 1}, "damaged") : publish(intake, id), is_new ? 1U : 0U);
      if (is_new) fates_[id] = drops ? "damaged" : "";
    }
  }

 private:
  static std::uint64_t publish(Intake& intake, std::uint64_t id) {
    const std::uint32_t slot = intake.take_slot().value();
    *reinterpret_cast<std::uint64_t*>(intake.ring().slot(slot)) = pixel_of(id);
    return intake.publish({id}, slot);
  }

  std::mt19937 random_;
  std::map<std::uint64_t, std::string>& fates_;
};

struct NotingPort final : SourcePort {
  void publish(const FrameStamp& frame, std::uint32_t slot) override {
    heard.emplace_back(frame.id, "");
    slots[frame.id] = slot;
  }
  void skip(Range ids, std::string reason) override {
    for (std::uint64_t id = ids.first; id < ids.end(); ++id) heard.emplace_back(id, reason);
  }
  void take_over(ResumePoint /*earlier*/) override {}
  void close() override { closed = true; }
  const Downstream& downstream() const override { return sinks; }

  Downstream sinks;
  std::vector<std::pair<std::uint64_t, std::string>> heard;
  std::map<std::uint64_t, std::uint32_t> slots;
  bool closed = false;
};

TEST(Intake, PassesEachIdOnOnceAndInOrder) {
  const auto cpu = open_cpu({});
  const Ring ring = cpu->allocate_ring(one_number.bytes(), kIds + 1, Memory::host);
  for (unsigned seed = 0; seed < 50; ++seed) {
    RunControl control;
    Pollers pollers({}, Duration::zero());
    ProcessScope scope;
    std::map<std::uint64_t, std::string> fates;
    NotingPort port;
    const auto source = make_assembling_source("shuffler", std::make_unique<Shuffler>(seed, fates),
                                               {*cpu, control, pollers, scope});
    ASSERT_TRUE(source->running().await_stream());
    source->running().start(ring, port);
    source->running().finish();

    EXPECT_TRUE(port.closed);
    for (std::uint64_t id = fates.rbegin()->first; id >= kFirstId; --id) fates.emplace(id, kMissing);
    EXPECT_EQ(port.heard, decltype(port.heard)(fates.begin(), fates.end()));
    for (const auto& [id, slot] : port.slots)
      EXPECT_EQ(*reinterpret_cast<std::uint64_t*>(ring.slot(slot)), pixel_of(id));
  }
}

}  // namespace
}  // namespace framewire::scheduling
