#include "stages/builtin_steps.h"

namespace framewire {

Registry builtin_steps() {
  Registry registry;
  for (const auto add : {add_generate, add_read, add_receive, add_correct, add_bin, add_stats, add_write,
                         add_send, add_imaging_fusion}) {
    add(registry);
  }
  return registry;
}

}  // namespace framewire
