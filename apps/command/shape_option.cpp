#include "apps/command/shape_option.h"

#include <fmt/core.h>

#include <utility>

#include "framewire/error.h"
#include "pipeline/base/core/text.h"

namespace framewire {

Shape shape_of_option(const std::string& text, const Shape& least) {
  const std::vector<std::string> axes = split(lowercase(text), 'x');
  const std::int64_t rows = axes.size() == 2 ? parse_integer(trimmed(axes[0])).value_or(0) : 0;
  const std::int64_t columns = axes.size() == 2 ? parse_integer(trimmed(axes[1])).value_or(0) : 0;
  if (std::cmp_less(rows, least[0]) || std::cmp_less(columns, least[1])) {
    throw InputError(fmt::format("--shape is '{}'; give rows and columns, from {}x{} up", printable(text),
                                 least[0], least[1]));
  }
  const FrameFormat format{{static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(columns)},
                           DType::u16};
  format.validate();
  return format.shape;
}

}  // namespace framewire
