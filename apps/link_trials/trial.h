// A trial is a short stream between this process and a peer, as `bench` and `doctor` run them. These are
// the terms that the two sides exchange. The peer takes no config, path or address from us.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/engine/plan/pipeline_config.h"
#include "pipeline/engine/status/report.h"

namespace framewire::trials {

enum class Transport : std::uint8_t { shm, tcp, rdma, automatic };
const char* name_of(Transport transport);

/// An echo receives on channel 0, runs its steps, and sends the result back on channel 1.
enum class Side : std::uint8_t { sender, receiver, echo };

/// `convert` is `correct` with no maps: the smallest kernel that has an output.
enum class Steps : std::uint8_t { none, convert, stats, imaging };

inline constexpr std::uint32_t kHitEvery = 10;

/// One node of a trial.
struct End {
  Side side = Side::sender;
  /// Which of a trial's two links it uses.
  unsigned channel = 0;
  bool on_gpu = false;
  /// Whether it opens the GPU even with its frames on the host, as pulling from a GPU over shm:// needs.
  bool opens_gpu = false;
  /// The frames that the trial's sender makes.
  Shape shape;
  DType dtype = DType::u16;
  bool stamped = true;
  /// Poisson counts, and not noise.
  bool counts = false;
  /// If not 0, one frame in kHitEvery has so many Bragg spots among its counts, and none has a stamp.
  std::uint32_t spots = 0;
  Codec codec = Codec::none;
  /// The sender stops after `frames` if that is not 0, else after `seconds`.
  double seconds = 1;
  std::uint64_t frames = 0;
  /// If not 0, it stops after so many if its `seconds` have not passed before.
  std::uint64_t most_frames = 0;
  /// 0 for as fast as it goes, and for automatic.
  double rate = 0;
  std::uint32_t slots = 0;
  std::uint16_t connections = 0;
  bool staged = false;
  Steps steps = Steps::none;
  Dispatch dispatch = Dispatch::automatic;
  /// For a receiver: its frames are an echo's, so they are f32 and their latency runs from their capture.
  bool takes_echo = false;
  /// For a receiver: its frames come from a user's own config, so their bytes cannot be predicted.
  bool takes_unknown = false;
};

/// Rates over successive windows after a warm-up, and what else was seen in them.
struct Samples {
  std::vector<double> frames_per_s;
  LatencySummary latency;
  /// Processor time over wall time, for the whole process.
  double cpu_cores = 0;
};

struct StepLoad {
  std::string name;
  bool is_link = false;
  /// The share of the stream's time for which it was busy, and for which a receiver's ring was full.
  double busy = 0;
  double starved = 0;
};

struct EndResult {
  /// Empty if all went well.
  std::string error;
  std::uint64_t frames = 0;
  /// Frames whose bytes or results were compared with a reference.
  std::uint64_t verified_frames = 0;
  std::string transport;
  std::string data_path;
  Samples samples;
  std::vector<StepLoad> loads;
  DispatchReport dispatch;
  std::vector<Fallback> fallbacks;
};

/// A loop with none of framewire's engine or protocol in it, which shows what the hardware allows.
struct BareLoop {
  enum class Kind : std::uint8_t {
    host_copy,
    to_gpu,
    from_gpu,
    gpu_copy,
    copy_and_launch,
    doorbell,
    sockets,
    rdma_write
  };

  Kind kind = Kind::host_copy;
  std::size_t frame_bytes = 0;
  double seconds = 1;
  std::uint16_t connections = 0;
};
const char* name_of(BareLoop::Kind kind);

struct Hardware {
  std::string host;
  std::string cpu;
  int cores = 0;
  std::string kernel;
  /// Empty if there is none, with the reason in `why_no_gpu`.
  std::string gpu;
  std::string why_no_gpu;
  std::string driver;
  std::vector<std::string> rdma_devices;
  /// Whether any of them is software, whose speed says nothing of a NIC's.
  bool rdma_emulated = false;
  std::string framewire;
};
Hardware describe_hardware();

/// A u16 frame of `bytes`, which is a multiple of 256.
Shape shape_of_bytes(std::size_t bytes);

}  // namespace framewire::trials
