// The length of each pixel's gradient, by central differences. The border is 0.
__global__ void process(const fw::In* input, fw::Out* output) {
  using namespace fw::input;
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= columns || y >= rows) return;
  const int at = (blockIdx.z * rows + y) * columns + x;
  const bool inside = x > 0 && y > 0 && x < columns - 1 && y < rows - 1;
  const float across = inside ? float(input[at + 1]) - float(input[at - 1]) : 0;
  const float down = inside ? float(input[at + columns]) - float(input[at - columns]) : 0;
  output[at] = float(fw::parameters::gain) * hypotf(across, down);
}
