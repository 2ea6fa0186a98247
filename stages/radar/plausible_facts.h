#pragma once

#include "framewire/attributes.h"

namespace framewire::radar {

/// Throws an InputError for `radar` facts that no radar or sonar has, with the values that were probably
/// meant. TI's configurations are in GHz, MHz/us, ksample/s and us.
void check_facts(const TextMap& attributes);

}  // namespace framewire::radar
