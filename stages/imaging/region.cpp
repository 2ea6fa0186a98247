#include "stages/imaging/region.h"

#include <fmt/core.h>

#include "pipeline/step/kinds.h"

namespace framewire::imaging {
namespace {

ValueKind span_kind() {
  const std::string description = "[first, end], from 0 and with the end left out";
  return {description, [description](const Node& node) {
            if (node.kind != Node::Kind::list || node.items.size() != 2)
              kinds::throw_expected(description, node);
            const auto ends =
                std::any_cast<std::vector<std::int64_t>>(kinds::integer_list(0, kinds::kLargest).parse(node));
            if (ends[1] <= ends[0]) throw InputError("selects nothing; the end must be above the first");
            return std::any(
                Range{static_cast<std::uint64_t>(ends[0]), static_cast<std::uint64_t>(ends[1] - ends[0])});
          }};
}

Range span_within(const Options& options, const std::string& key, std::uint64_t length) {
  const Range span = options.find<Range>(key).value_or(Range{0, length});
  if (span.end() > length) {
    throw KeyError(key, fmt::format("[{}, {}] reaches past the frame's {} {}; lower it", span.first,
                                    span.end(), length, key));
  }
  return span;
}

}  // namespace

std::vector<Key> Region::keys() {
  return {{"rows", span_kind(), "All by default."}, {"columns", span_kind(), "All by default."}};
}

Region Region::from(const Options& options, const FrameFormat& format) {
  return {span_within(options, "rows", format.rows()), span_within(options, "columns", format.columns())};
}

void require_real(const FrameFormat& format) {
  if (!traits_of(format.dtype).complex) return;
  throw InputError(
      fmt::format("works on real pixels, and its frames are {}; take them from another step with 'from'",
                  name_of(format.dtype)));
}

}  // namespace framewire::imaging
