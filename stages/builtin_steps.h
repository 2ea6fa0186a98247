#pragma once

#include "pipeline/step/registry.h"

namespace framewire {

/// Every step that framewire ships, and their fusion rules.
Registry builtin_steps();

// One for each step's source file.
void add_generate(Registry& registry);
void add_read(Registry& registry);
void add_camera(Registry& registry);
void add_receive(Registry& registry);
void add_from_program(Registry& registry);
void add_unpack(Registry& registry);
void add_crop(Registry& registry);
void add_correct(Registry& registry);
void add_bin(Registry& registry);
void add_convert(Registry& registry);
void add_accumulate(Registry& registry);
void add_veto(Registry& registry);
void add_stats(Registry& registry);
void add_iq(Registry& registry);
void add_range_fft(Registry& registry);
void add_pulse_compress(Registry& registry);
void add_mti(Registry& registry);
void add_doppler(Registry& registry);
void add_cfar(Registry& registry);
void add_psd(Registry& registry);
void add_kernel(Registry& registry);
void add_write(Registry& registry);
void add_send(Registry& registry);
void add_to_program(Registry& registry);
void add_imaging_fusion(Registry& registry);
void add_radar_fusion(Registry& registry);

}  // namespace framewire
