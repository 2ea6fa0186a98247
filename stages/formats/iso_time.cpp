#include "stages/formats/iso_time.h"

#include <algorithm>

#include "pipeline/base/core/text.h"

namespace framewire {

std::optional<std::int64_t> parse_iso_time(std::string_view written) {
  constexpr std::int64_t kBillion = 1'000'000'000;
  std::string text = lowercase(trimmed(written));
  std::ranges::replace(text, 't', ' ');
  std::tm parts{};
  const char* after = ::strptime(text.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  if (after == nullptr) return std::nullopt;
  std::string_view rest = after;
  std::int64_t fraction = 0;
  if (rest.starts_with('.') || rest.starts_with(',')) {
    rest.remove_prefix(1);
    for (std::int64_t place = kBillion / 10; !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; place /= 10) {
      fraction += (rest[0] - '0') * place;
      rest.remove_prefix(1);
    }
  }
  // Some tools add the Z to a time that has its offset already.
  if (rest.ends_with('z')) rest.remove_suffix(1);
  std::tm zone{};
  if (const std::string offset(rest); !offset.empty()) {
    after = ::strptime(offset.c_str(), "%z", &zone);
    if (after == nullptr || *after != '\0') return std::nullopt;
  }
  const std::int64_t seconds = ::timegm(&parts) - zone.tm_gmtoff;
  if (std::abs(seconds) >= INT64_MAX / kBillion) return std::nullopt;
  return seconds * kBillion + fraction;
}

}  // namespace framewire
