#pragma once

#include "pipeline/step/registry.h"

namespace framewire {

/// Every step that framewire ships, and their fusion rules.
Registry builtin_steps();

// One for each step's source file.
void add_generate(Registry& registry);
void add_read(Registry& registry);
void add_receive(Registry& registry);
void add_correct(Registry& registry);
void add_bin(Registry& registry);
void add_stats(Registry& registry);
void add_write(Registry& registry);
void add_send(Registry& registry);
void add_imaging_fusion(Registry& registry);

}  // namespace framewire
