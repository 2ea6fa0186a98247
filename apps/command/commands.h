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

struct HttpArguments {
  /// Empty for no HTTP side.
  std::string address;
  std::string token_file;
};

struct RunArguments {
  ConfigArguments config;
  std::string report;
  std::optional<double> seconds;
  HttpArguments http;
};

struct StepsArguments {
  std::string type;
  bool markdown = false;
  std::vector<std::string> plugins;
};

struct DemoArguments {
  std::string kind = "imaging";
  std::string address;
  std::string device = "auto";
  std::optional<std::uint64_t> frames;
  std::optional<double> rate;
  std::string report;
  HttpArguments http;
};

struct SimulateArguments {
  std::string kind;
  std::uint64_t frames = 100;
  double rate = 20;
  double mean = 3;
  std::uint32_t spots = 100;
  std::uint32_t hit_every = 10;
  std::uint64_t seed = 0;
  // For dectris.
  std::optional<std::string> listen;
  std::string protocol = "stream2";
  std::string shape = "1062x1028";
  std::string dtype = "u16";
  std::uint32_t thresholds = 1;
  std::uint64_t series = 1;
  double increment_deg = 0.1;
  // For jungfrau.
  std::string to = "udp://127.0.0.1:50001";
  std::uint32_t modules = 1;
  std::uint32_t ports = 1;
  std::string dark;
  std::uint64_t first_frame = 1;
  std::string calibration;
};

/// With neither, the peer is a second process on this host.
struct PeerArguments {
  std::string listen;
  std::string connect;
  std::string token_file;
  std::vector<std::string> allow;
};

struct BenchArguments {
  PeerArguments peer;
  ConfigArguments config;
  std::vector<std::string> only;
  std::string transport;
  /// These three are for the jobs. With 0 `writers`, the cores decide.
  std::vector<std::string> folders;
  std::string shape = "4096x4096";
  unsigned writers = 0;
  double seconds = 1;
  int rounds = 1;
  std::optional<double> min_gbit_s;
  std::string report;
  std::string html;
  bool quiet = false;
};

struct DoctorArguments {
  PeerArguments peer;
  bool judge = false;
  bool json = false;
};

int run_command(const RunArguments& arguments);
int serve_command(const RunArguments& arguments);
int check_command(const ConfigArguments& arguments);
int steps_command(const StepsArguments& arguments);
int demo_command(const DemoArguments& arguments);
int simulate_command(const SimulateArguments& arguments);
int bench_command(const BenchArguments& arguments);
int doctor_command(const DoctorArguments& arguments);

}  // namespace framewire
