// An analysis: example_receive ADDRESS
#include <framewire/framewire.h>

#include <iostream>
#include <numeric>

int main(int argc, char** argv) try {
  framewire::Receiver receiver(argc > 1 ? argv[1] : "tcp://127.0.0.1:7471", {{"dtype", "u16"}});
  while (const auto frame = receiver.next()) {
    const auto pixels = frame->as<std::uint16_t>();
    std::cout << frame->id() << ' ' << std::accumulate(pixels.begin(), pixels.end(), 0ULL) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
