#include <cstdint>
#include <stdexcept>

__global__ void invert(const std::uint16_t* in, std::uint16_t* out, std::size_t count, int white) {
  const std::size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = max(white - in[i], 0);
}

void invert_on_gpu(const std::uint16_t* in, std::uint16_t* out, std::size_t count, int white, void* stream) {
  invert<<<(count + 255) / 256, 256, 0, static_cast<cudaStream_t>(stream)>>>(in, out, count, white);
  if (const cudaError_t status = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(status));
}
