// What the fake camera cannot be made to do in a short test.
#include <gtest/gtest.h>

#include "stages/sources/camera/gap_finder.h"

namespace framewire::camera {
namespace {

Gap gap_between(Camera::Bus bus, std::uint64_t first, std::uint64_t second, double refused_frames = 0) {
  GapFinder gaps(bus);
  EXPECT_EQ(gaps.before({.block_id = first}), Gap{});
  return gaps.before({.block_id = second, .refused_frames = refused_frames});
}

TEST(GapFinder, SixteenBitIdsWrapPastZero) {
  EXPECT_EQ(gap_between(Camera::Bus::gige, 65535, 1), Gap{});
  EXPECT_EQ(gap_between(Camera::Bus::gige, 65533, 3), Gap{.missing = 4});
}

TEST(GapFinder, WideIdsDoNotWrap) {
  EXPECT_EQ(gap_between(Camera::Bus::gige, 65535, 65536), Gap{});
  EXPECT_EQ(gap_between(Camera::Bus::gige, 10, 200000), Gap{.missing = 199989});
  EXPECT_EQ(gap_between(Camera::Bus::usb, 0, 2), Gap{.missing = 1});
}

TEST(GapFinder, RefusalsShowHowOftenTheIdsWentRound) {
  EXPECT_EQ(gap_between(Camera::Bus::gige, 10, 21, 9.5), Gap{.no_free_slot = 10});
  EXPECT_EQ(gap_between(Camera::Bus::gige, 10, 21, 130000), Gap{.no_free_slot = 10 + 2 * 65535});
  EXPECT_EQ(gap_between(Camera::Bus::gige, 1000, 1, 64000), Gap{.no_free_slot = 64535});
}

TEST(GapFinder, ACameraThatCountsAnewHasLostNothing) {
  EXPECT_EQ(gap_between(Camera::Bus::gige, 1000, 1), Gap{});
  EXPECT_EQ(gap_between(Camera::Bus::usb, 65000, 0), Gap{});
}

TEST(GapFinder, FramesWithoutAnIdAreCountedOnce) {
  GapFinder gaps(Camera::Bus::gige);
  EXPECT_EQ(gaps.before({}), Gap{});
  EXPECT_EQ(gaps.before({.block_id = 7}), Gap{.incomplete = 1});
  gaps.before({});
  EXPECT_EQ(gaps.before({.block_id = 11}), (Gap{.incomplete = 1, .missing = 2}));
  gaps.before({});
  EXPECT_EQ(gaps.at_end(), Gap{.incomplete = 1});
}

}  // namespace
}  // namespace framewire::camera
