// The JSON that a Peer and the side that serves it exchange.
#pragma once

#include <nlohmann/json.hpp>

#include "apps/link_trials/trial.h"

// nlohmann's own macro serves only its unordered type. Fields that a side lacks keep their defaults.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FRAMEWIRE_JSON_FIELDS(Type, ...)                                                      \
  inline void to_json(nlohmann::ordered_json& nlohmann_json_j, const Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                  \
  }                                                                                           \
  inline void from_json(const nlohmann::ordered_json& json, Type& value) {                    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(FRAMEWIRE_JSON_READ, __VA_ARGS__))               \
  }
#define FRAMEWIRE_JSON_READ(field) \
  if (json.contains(#field)) json.at(#field).get_to(value.field);
// NOLINTEND(bugprone-macro-parentheses)

namespace framewire {

FRAMEWIRE_JSON_FIELDS(Fallback, step, what, wanted, used, reason, remedy)
FRAMEWIRE_JSON_FIELDS(LatencySummary, p50_us, p99_us, max_us)
FRAMEWIRE_JSON_FIELDS(DispatchReport, mode, callbacks, polled, doorbells, late_doorbells, skipped_doorbells,
                      launches)

namespace trials {

inline constexpr int kTrialsVersion = 4;

FRAMEWIRE_JSON_FIELDS(End, side, channel, on_gpu, opens_gpu, shape, dtype, stamped, counts, codec, seconds,
                      frames, most_frames, rate, slots, connections, staged, steps, dispatch, takes_echo,
                      takes_unknown, spots)
FRAMEWIRE_JSON_FIELDS(Samples, frames_per_s, latency, cpu_cores)
FRAMEWIRE_JSON_FIELDS(StepLoad, name, is_link, busy, starved)
FRAMEWIRE_JSON_FIELDS(EndResult, error, frames, verified_frames, transport, data_path, samples, loads,
                      dispatch, fallbacks)
FRAMEWIRE_JSON_FIELDS(BareLoop, kind, frame_bytes, seconds, connections)
FRAMEWIRE_JSON_FIELDS(Hardware, host, cpu, cores, kernel, gpu, why_no_gpu, driver, rdma_devices,
                      rdma_emulated, framewire)

}  // namespace trials
}  // namespace framewire
