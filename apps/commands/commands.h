// Each command returns its exit status, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace framewire {

struct ConfigArguments {
  std::string path;
  std::vector<std::string> overrides;
};

struct RunArguments {
  ConfigArguments config;
  std::string report;
  std::optional<double> seconds;
};

struct StepsArguments {
  std::string type;
  bool markdown = false;
};

struct DemoArguments {
  std::string address;
  std::string device = "auto";
  std::optional<std::uint64_t> frames;
  std::string report;
};

int run_command(const RunArguments& arguments);
int check_command(const ConfigArguments& arguments);
int steps_command(const StepsArguments& arguments);
int demo_command(const DemoArguments& arguments);

}  // namespace framewire
