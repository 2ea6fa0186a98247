// Runs a config, and prints its report: example_run CONFIG
#include <framewire/framewire.h>

#include <iostream>

int main(int argc, char** argv) try {
  std::cout << framewire::run(framewire::Config::file(argc > 1 ? argv[1] : "config.yaml")).json << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
