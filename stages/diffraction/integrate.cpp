#include "framewire/step.h"

namespace framewire {

void add_integrate(Registry& /*registry*/) {}

}  // namespace framewire
