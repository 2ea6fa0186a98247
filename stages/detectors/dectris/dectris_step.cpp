#include "framewire/step.h"

namespace framewire {

void add_dectris(Registry& /*registry*/) {}

}  // namespace framewire
