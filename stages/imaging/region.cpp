#include "stages/imaging/region.h"

#include <fmt/core.h>

#include "framewire/keys.h"

namespace framewire::imaging {
namespace {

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
  return {{"rows", kinds::span(), "All by default."}, {"columns", kinds::span(), "All by default."}};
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
