#include "framewire/step.h"

namespace framewire {

void add_spots(Registry& /*registry*/) {}

}  // namespace framewire
