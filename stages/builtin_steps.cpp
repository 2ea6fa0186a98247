#include "stages/builtin_steps.h"

namespace framewire {

Registry builtin_steps() {
  Registry registry;
  for (const auto add : {add_generate,       add_read,  add_camera,  add_receive,    add_from_program,
                         add_unpack,         add_crop,  add_correct, add_bin,        add_convert,
                         add_accumulate,     add_veto,  add_stats,   add_iq,         add_range_fft,
                         add_pulse_compress, add_mti,   add_doppler, add_cfar,       add_psd,
                         add_kernel,         add_write, add_send,    add_to_program, add_imaging_fusion,
                         add_radar_fusion}) {
    add(registry);
  }
  return registry;
}

}  // namespace framewire
