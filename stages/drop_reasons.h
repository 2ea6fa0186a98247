// Why the built-in steps drop a frame. docs/report.md explains them.
#pragma once

#include <array>

#include "pipeline/base/core/tally.h"

namespace framewire {

inline constexpr const char* kCameraIncomplete = "camera_incomplete";
inline constexpr const char* kCameraMissing = "camera_missing";
inline constexpr const char* kNotTaken = "not_taken";
inline constexpr const char* kRoceIncomplete = "roce_incomplete";
inline constexpr const char* kRoceMissing = "roce_missing";
inline constexpr const char* kRoceOverrun = "roce_overrun";
inline constexpr const char* kRoceStale = "roce_stale";
// Those of a detector's series.
inline constexpr const char* kDamaged = "damaged";
inline constexpr const char* kEndedEarly = "ended_early";
inline constexpr const char* kBeforeJoining = "before_joining";
// Those of a file that is read.
inline constexpr const char* kSamplesLost = "samples_lost";
inline constexpr const char* kNotRecorded = "not_recorded";
inline constexpr const char* kMissingPart = "missing_part";
inline constexpr const char* kOtherReceiver = "other_receiver";

/// With the engine's own.
inline constexpr std::array kDropReasons{
    kReceiverFull,     kReceiverLost,  kLate,           kIncomplete,  kMissing,     kStreamFailed,
    kCameraIncomplete, kCameraMissing, kNoFreeSlot,     kNotTaken,    kSamplesLost, kNotRecorded,
    kMissingPart,      kOtherReceiver, kRoceIncomplete, kRoceMissing, kRoceOverrun, kRoceStale,
    kDamaged,          kEndedEarly,    kBeforeJoining};

}  // namespace framewire
