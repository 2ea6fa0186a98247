#include "apps/doctor/finding.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "pipeline/base/core/text.h"

namespace framewire {
namespace {

constexpr std::size_t kTerminalColumns = 100;
/// The grade and the topic stand in the margin.
constexpr std::size_t kMarginColumns = 24;

/// How much of `text` fits in `room`: whole words, or else whole UTF-8 characters.
std::size_t fitting_length(std::string_view text, std::size_t room) {
  if (text.size() <= room) return text.size();
  if (const std::size_t space = text.rfind(' ', room); space != std::string_view::npos) return space;
  std::size_t length = room;
  while (length > room - 3 && (static_cast<unsigned char>(text[length]) & 0xc0) == 0x80) --length;
  return length;
}

std::string paragraph(std::string margin, std::string_view text) {
  const std::string safe = printable(text);
  std::string_view rest = trimmed(safe);
  std::string lines;
  do {
    const std::size_t length = fitting_length(rest, kTerminalColumns - kMarginColumns);
    lines += fmt::format("{:<{}}{}\n", margin, kMarginColumns, rest.substr(0, length));
    rest = trimmed(rest.substr(length));
    margin.clear();
  } while (!rest.empty());
  return lines;
}

}  // namespace

const char* name_of(Grade grade) {
  switch (grade) {
    case Grade::ok:
      return "ok";
    case Grade::warning:
      return "warning";
    case Grade::failure:
      return "failure";
    case Grade::unknown:
      break;
  }
  return "unknown";
}

std::string to_text(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += paragraph(fmt::format("{:<8} {} ", name_of(finding.grade), finding.topic),
                      finding.subject.empty() ? finding.detail : finding.subject + ": " + finding.detail);
    if (!finding.remedy.empty()) text += paragraph("", "Remedy: " + finding.remedy);
  }
  return text;
}

nlohmann::ordered_json to_json(const Finding& finding) {
  return {{"topic", finding.topic},
          {"subject", finding.subject},
          {"verdict", name_of(finding.grade)},
          {"detail", finding.detail},
          {"remedy", finding.remedy}};
}

}  // namespace framewire
