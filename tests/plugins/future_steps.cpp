#include <framewire/plugin.h>

#undef FRAMEWIRE_PLUGIN_INTERFACE
#define FRAMEWIRE_PLUGIN_INTERFACE "999"

namespace framewire {
/// What no release has, so that loading this would fail.
extern int invented_later;
}  // namespace framewire

FRAMEWIRE_PLUGIN(registry) { framewire::invented_later = static_cast<int>(registry.types().size()); }
