#pragma once

#include <fmt/core.h>

#include "stages/drop_reasons.h"
#include "tests/model/model_fixture.h"
#include "tests/model/roce_node.h"

namespace framewire::model {

enum class RingIn : std::uint8_t { host, fake_gpu, real_gpu };
using Drops = std::map<std::string, std::uint64_t>;

inline std::string trailer_of(const std::string& fields) {
  return fmt::format("trailer: {{{}bytes: 16, byte_order: little}}", fields);
}

inline std::string whole_trailer() {
  return trailer_of(std::string(Firmware::kCount) + Firmware::kCrc + Firmware::kLength);
}

class RoceTest : public ModelTest {
 protected:
  void TearDown() override {
    node.reset();
    ModelTest::TearDown();
  }

  /// Returns false if there is no such GPU.
  bool place_ring(RingIn place, FakeGpuTraits traits = {}) {
    if (place == RingIn::real_gpu && count_gpus().count == 0) return false;
    if (place == RingIn::real_gpu) setup.gpu = attach_by_copies(open_gpu(0));
    if (place == RingIn::fake_gpu)
      setup.gpu = &attached_.emplace(nic, *(setup.fake = &fake_.emplace(std::move(traits))), *fake_);
    return true;
  }

  void start(const std::string& keys) {
    setup.keys = keys.find("timeout") == std::string::npos ? keys + ", timeout: never" : keys;
    node.reset();
    node.emplace(setup);
    firmware.emplace(nic, *node);
  }

  /// Checks that each frame that came out is the one that was sent under its ID, and that the ledger has the
  /// rest.
  void expect_exact(const Report& report) const {
    for (const auto& [id, bytes] : node->frames)
      EXPECT_TRUE(bytes == noise_frame(id, setup.frame_bytes)) << "frame " << id << " has wrong bytes";
    EXPECT_EQ(report.frames.completed(), node->frames.size());
    EXPECT_EQ(report.frames.in_flight(), 0);
  }

  void expect_end(std::uint64_t frames, const Drops& drops) {
    const Report& report = node->finish();
    EXPECT_EQ(report.outcome.status, Status::ok) << report.outcome.failure.message;
    expect_exact(report);
    EXPECT_EQ(report.frames.offered(), frames);
    EXPECT_EQ(report.frames.dropped_by_reason(), drops);
  }

  StepReport::Link link() { return node->finish().steps.front().link.value(); }

 private:
  std::optional<FakeGpu> fake_;
  std::optional<AttachedGpu> attached_;

 protected:
  RoceNode::Setup setup;
  std::optional<RoceNode> node;
  std::optional<Firmware> firmware;
};

}  // namespace framewire::model
