// A sensor: example_send ADDRESS
#include <framewire/framewire.h>

#include <iostream>
#include <numeric>

int main(int argc, char** argv) try {
  framewire::Sender sender(argc > 1 ? argv[1] : "tcp://127.0.0.1:7471", {{480, 640}, framewire::DType::u16});
  for (std::uint16_t frame = 0; frame < 100; ++frame) {
    framewire::Slot slot = sender.acquire();
    const auto pixels = slot.as<std::uint16_t>();
    std::iota(pixels.begin(), pixels.end(), frame);  // Your driver writes here.
    slot.publish();
  }
  std::cout << sender.close().completed << " frames have arrived\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
