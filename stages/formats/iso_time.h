#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <tuple>

namespace framewire {

/// Such as 2026-12-25T09:30:00.000000000Z.
inline std::string iso_time(std::int64_t time_ns) {
  constexpr std::int64_t kBillion = 1'000'000'000;
  const std::time_t seconds = time_ns / kBillion - (time_ns % kBillion < 0 ? 1 : 0);
  std::tm parts{};
  // Every number of nanoseconds is a date, so this cannot fail.
  std::ignore = ::gmtime_r(&seconds, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}Z", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     (time_ns % kBillion + kBillion) % kBillion);
}

/// Such a time with any number of decimals, in UTC unless it gives an offset. Nothing if it is no such time.
std::optional<std::int64_t> parse_iso_time(std::string_view written);

}  // namespace framewire
