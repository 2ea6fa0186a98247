#include "framewire/step.h"

namespace framewire {

void add_sls(Registry& /*registry*/) {}

}  // namespace framewire
