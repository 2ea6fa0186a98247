// Clang names this function otherwise than the GCC that built Debian's libfmt, so it is compiled here.
#include <fmt/format.h>

#if defined(__clang__) && FMT_VERSION < 100000
template void fmt::detail::vformat_to(buffer<char>&, string_view, basic_format_args<FMT_BUFFER_CONTEXT(char)>,
                                      locale_ref);
#endif
