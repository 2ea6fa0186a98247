#include "pipeline/base/core/log.h"

#include <nlohmann/json.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <mutex>

#include "pipeline/base/core/clock.h"
#include "pipeline/base/core/text.h"

namespace framewire::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("framewire", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern("%H:%M:%S.%e %^%l%$: %v");
    return made;
  }();
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  switch (level) {
    case Level::debug:
      return spdlog::level::debug;
    case Level::info:
      return spdlog::level::info;
    case Level::warning:
      return spdlog::level::warn;
    case Level::error:
      break;
  }
  return spdlog::level::err;
}

Format& chosen_format() {
  static Format format = Format::text;
  return format;
}

struct PinnedLine {
  std::mutex mutex;
  std::string text;
};

PinnedLine& pinned_line() {
  // Never destroyed, since the thread that waits for signals may log after main().
  static auto* const instance = new PinnedLine;  // NOLINT(cppcoreguidelines-owning-memory)
  return *instance;
}

/// With wrapping off, so that however narrow the terminal is there is one line to erase.
void draw_line(const std::string& text) {
  static_cast<void>(std::fputs(("\r\033[K\033[?7l" + text + "\033[?7h\r").c_str(), stderr));
}

}  // namespace

bool has_terminal() {
  const char* kind = std::getenv("TERM");
  return chosen_format() == Format::text && kind != nullptr && std::string_view(kind) != "dumb" &&
         ::tcgetpgrp(STDERR_FILENO) == ::getpgrp();
}

void pin_line(const std::string& line) {
  PinnedLine& pinned = pinned_line();
  const std::scoped_lock lock(pinned.mutex);
  if (line.empty() && pinned.text.empty()) return;
  pinned.text = printable(line);
  draw_line(pinned.text);
}

void set_format(Format format) {
  chosen_format() = format;
  if (format != Format::json) return;
  logger().sinks() = {std::make_shared<spdlog::sinks::stderr_color_sink_mt>(spdlog::color_mode::never)};
  logger().set_pattern(R"({"time": "%Y-%m-%dT%H:%M:%S.%fZ", "level": "%l", "message": %v})",
                       spdlog::pattern_time_type::utc);
}

void sparingly(const std::string& line) {
  constexpr std::chrono::seconds kQuietTime(10);
  constexpr std::size_t kMaxLines = 50;
  static std::mutex mutex;
  static std::map<std::string, TimePoint> recent;
  static std::uint64_t left_out = 0;
  const std::scoped_lock lock(mutex);
  const TimePoint now = Clock::now();
  std::erase_if(recent, [&](const auto& entry) { return now - entry.second > kQuietTime; });
  if (recent.size() >= kMaxLines || !recent.emplace(line, now).second) {
    ++left_out;
    return;
  }
  const std::uint64_t count = std::exchange(left_out, 0);
  write(Level::warning,
        count == 0 ? line : fmt::format("{} ({} repeated warnings were left out)", line, count));
}

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

bool is_logged(Level level) { return logger().should_log(to_spdlog(level)); }

void write(Level level, const std::string& line) {
  if (!is_logged(level)) return;
  using Json = nlohmann::json;
  const std::string text = chosen_format() == Format::json
                               ? Json(line).dump(-1, ' ', false, Json::error_handler_t::replace)
                               : printable(line);
  PinnedLine& pinned = pinned_line();
  const std::scoped_lock lock(pinned.mutex);
  if (!pinned.text.empty()) draw_line("");
  logger().log(to_spdlog(level), spdlog::string_view_t(text));
  if (!pinned.text.empty()) draw_line(pinned.text);
}

}  // namespace framewire::log
