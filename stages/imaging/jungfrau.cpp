#include "framewire/step.h"

namespace framewire {

void add_jungfrau(Registry& /*registry*/) {}

}  // namespace framewire
