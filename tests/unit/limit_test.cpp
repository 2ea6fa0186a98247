#include "pipeline/engine/status/limit.h"

#include <gmock/gmock.h>

#include "pipeline/base/core/parallel.h"

namespace framewire {
namespace {

using testing::HasSubstr;

/// One writer is full at 100 frames a second.
class WriterAdvice : public testing::Test {
 protected:
  Limit limit(double shed_per_s = 0) const {
    return find_limit(outline_,
                      {{"camera", {100, source_load_}},
                       {"write", {.frames_per_s = 100, .load = 1, .codec_load = codec_load_}}},
                      shed_per_s);
  }
  static unsigned up_to_cores(unsigned writers) {
    return std::min(writers, static_cast<unsigned>(usable_cores()));
  }
  void SetUp() override {
    if (usable_cores() < 2) GTEST_SKIP() << "one core has no use for two writers";
  }

  Outline outline_{{.name = "camera"}, {.name = "write", .role = Role::sink, .writers = Writers{1, 64}}};
  double source_load_ = 0;
  double codec_load_ = 0;
};

TEST_F(WriterAdvice, IsEnoughForWhateverWouldLimitTheStreamNext) {
  EXPECT_EQ(limit().writers, up_to_cores(64));
  EXPECT_THAT(limit().reason, HasSubstr("the most that this host can use"));
  source_load_ = 0.21;
  EXPECT_EQ(limit().writers, up_to_cores(6));
  outline_.front().rate = 300;
  EXPECT_EQ(limit().writers, up_to_cores(4));
  EXPECT_EQ(limit(50).writers, 2);
  EXPECT_THAT(limit(50).reason, HasSubstr("'writers: 2' would keep up with the frames that are offered"));
  outline_.front().rate = 120;
  EXPECT_THAT(limit(50).reason, HasSubstr("'writers: 2' would keep up with the 'rate' of camera"));
}

TEST_F(WriterAdvice, NamesWhatElseItTakes) {
  outline_.back().writers = {1, 64, true};
  EXPECT_THAT(limit().reason, HasSubstr("in an .h5 file"));
  outline_.back().writers = {64, 64};
  EXPECT_EQ(limit().writers, std::nullopt);
  EXPECT_THAT(limit().reason, HasSubstr("'folders' on more disks"));
  outline_.back().writers = {1, 64};
  codec_load_ = 0.97;
  EXPECT_EQ(limit().writers, std::nullopt);
  EXPECT_THAT(limit().reason, HasSubstr("compressing its frames"));
}

}  // namespace
}  // namespace framewire
