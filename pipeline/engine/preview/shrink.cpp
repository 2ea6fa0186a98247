#include "pipeline/engine/preview/shrink.h"

namespace framewire {

void shrink_on_cpu(const Shrink& work, DType dtype) {
  visit_component(dtype, [&]<class Component>(Component) {
    for (std::uint32_t y = 0; y < work.rows.pixels(); ++y) {
      for (std::uint32_t x = 0; x < work.columns.pixels(); ++x) work.make_pixel<Component>(y, x);
    }
  });
}

}  // namespace framewire
