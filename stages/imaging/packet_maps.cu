// The CUDA paths of the imaging steps that are packet maps.
#include "stages/compute/packet_map.cuh"
#include "stages/imaging/accumulate.h"
#include "stages/imaging/convert.h"
#include "stages/imaging/crop.h"
#include "stages/imaging/fill_neighbours.h"
#include "stages/imaging/jungfrau_pedestal.h"
#include "stages/imaging/mark.h"
#include "stages/imaging/unpack.h"

namespace framewire {

template void map_on_gpu(const imaging::CropWork&, const Launch&);
template void map_on_gpu(const imaging::PedestalWork&, const Launch&);
template void map_on_gpu(const imaging::SwapWork&, const Launch&);
template void map_on_gpu(const imaging::UnpackWork<10>&, const Launch&);
template void map_on_gpu(const imaging::UnpackWork<12>&, const Launch&);

#define FRAMEWIRE_INSTANTIATE(T)                                              \
  template void map_on_gpu(const imaging::AccumulateWork<T>&, const Launch&); \
  template void map_on_gpu(const imaging::ConvertWork<T>&, const Launch&);    \
  template void map_on_gpu(const imaging::MarkWork<T>&, const Launch&);       \
  template void map_on_gpu(const imaging::FillNeighboursWork<T>&, const Launch&);
FRAMEWIRE_EACH_COMPONENT(FRAMEWIRE_INSTANTIATE)

}  // namespace framewire
