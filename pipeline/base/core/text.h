#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace framewire {

/// `text` with control characters written as \xNN.
std::string printable(std::string_view text);

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The whole of `text` as a decimal number, or nothing.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// Such as "32 MiB" or "1.5 GiB".
std::string human_bytes(std::uint64_t bytes);

/// "did you mean 'x'?" for the nearest of `valid`, or a list of them all when none is near.
std::string suggestion(std::string_view wrong, const std::vector<std::string>& valid);

/// Rows of cells as lines with aligned columns.
std::string align_columns(const std::vector<std::vector<std::string>>& rows);

}  // namespace framewire
