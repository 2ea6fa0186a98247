#include "pipeline/transport/link/shm/ring_sharing.h"

#include <fmt/core.h>

#include "pipeline/base/core/random.h"
#include "pipeline/base/device/gpu.h"
#include "pipeline/transport/link/path_probe.h"

namespace framewire {
namespace {

/// On a GPU, the test pattern is in the ring's slots, or in its spare bytes if those may hold frames.
enum class Place : std::uint32_t { host, gpu, gpu_in_use };

struct RingOffer {
  Place place = Place::host;
  std::uint32_t slots = 0;
  std::uint64_t bytes = 0;
  std::uint64_t probe_seed = 0;
  IpcHandle handle{};
};

struct RingAnswer {
  using Text = std::array<char, 512>;

  std::uint32_t taken = 0;
  Text reason{};
  Text remedy{};
};

RingAnswer::Text to_field(const std::string& text) {
  RingAnswer::Text field{};
  text.copy(field.data(), field.size() - 1);
  return field;
}

std::string from_field(const RingAnswer::Text& field) {
  return {field.begin(), std::ranges::find(field, '\0')};
}

void await_packet(const LocalSocket& socket, const LinkSetup& setup) {
  // The poller's heartbeats decide how long the peer may take.
  while (true) {
    SleepPlan plan;
    plan.watch(socket.fd());
    plan.no_later_than(Clock::now() + std::chrono::milliseconds(10));
    if (plan.wait()) return;
    if (setup.cancelled()) throw LinkLost("set-up was cut short");
  }
}

std::string remedy_for_bad_copy(const GpuProperties& gpu) {
  if (gpu.driver_version.starts_with("545.")) {
    return fmt::format(
        "driver {} claims peer access that it lacks and corrupts such copies; install a 535 driver, "
        "or 550 or later",
        gpu.driver_version);
  }
  return "turn off PCIe ACS and the IOMMU between the two GPUs ('framewire doctor' shows both), or use one "
         "GPU";
}

PathProbe probe_for(const RingOffer& offer, const Ring& ring) {
  if (offer.place == Place::gpu_in_use) return {ring, LinkRole::sender};
  return {ring.frame_bytes(), ring.slots(), offer.probe_seed};
}

Ring open_gpu_ring(const RingOffer& offer, const Ring& own_ring, Device& device) {
  Gpu* gpu = device.gpu();
  if (gpu == nullptr) {
    throw NoDirectPath("cuda-ipc", "the receiver runs on the CPU", "give the receiver 'device: cuda'");
  }
  Ring ring;
  try {
    ring = Ring(gpu->open_ipc(offer.handle, offer.bytes), own_ring.frame_bytes(), offer.slots);
  } catch (const RunError& error) {
    throw NoDirectPath("cuda-ipc",
                       fmt::format("the receiver cannot open the sender's GPU memory: {}", error.what()),
                       "run the ends as two processes that see the same GPU, or GPUs with peer access");
  }
  const PathProbe probe = probe_for(offer, ring);
  const Buffer copy = device.allocate(probe.piece_bytes(), own_ring.memory(), false);
  for (const auto& piece : probe.pieces()) {
    device.copy_now(copy.data(), ring.buffer().data() + piece.ring_offset, piece.bytes.size());
    if (!PathProbe::found_at(copy.data(), piece, device)) {
      throw NoDirectPath("cuda-ipc", "a test copy from the sender's GPU completed with wrong bytes",
                         remedy_for_bad_copy(gpu->properties()));
    }
  }
  return ring;
}

Ring open_host_ring(const RingOffer& offer, std::vector<UniqueFd> fds, const Ring& own_ring, Device& device) {
  if (fds.size() != 1) throw protocol::Violation("it offered host memory without a descriptor");
  Buffer buffer = map_shared(std::move(fds.front()), offer.bytes);
  // The receiver pins it, so that a sender of host memory needs no CUDA context.
  if (own_ring.memory() == Memory::gpu) buffer = device.gpu()->pin(std::move(buffer));
  return {std::move(buffer), own_ring.frame_bytes(), offer.slots};
}

}  // namespace

void offer_ring(const LocalSocket& socket, const Ring& ring, const LinkSetup& setup) {
  RingOffer offer{.slots = ring.slots(), .bytes = ring.buffer().size()};
  if (ring.memory() == Memory::gpu) {
    offer.place = setup.ring_in_use ? Place::gpu_in_use : Place::gpu;
    offer.probe_seed = random_identity();
    probe_for(offer, ring).place_in(ring, setup.device);
    try {
      offer.handle = setup.device.gpu()->export_ipc(ring.buffer());
    } catch (const RunError& error) {
      throw NoDirectPath("cuda-ipc", error.what(), "use a GPU and a container set-up that allow CUDA IPC");
    }
    socket.send(offer);
  } else {
    socket.send(offer, {ring.buffer().share_fd()});
  }
  await_packet(socket, setup);
  const auto answer = socket.receive<RingAnswer>();
  if (answer.taken == 0) throw NoDirectPath("cuda-ipc", from_field(answer.reason), from_field(answer.remedy));
}

Ring take_offered_ring(const LocalSocket& socket, const Ring& own_ring, const LinkSetup& setup) {
  for (bool declined = false;; declined = true) {
    await_packet(socket, setup);
    std::vector<UniqueFd> fds;
    const auto offer = socket.receive<RingOffer>(&fds);
    const bool on_gpu = offer.place != Place::host;
    const std::size_t needed = offer.slots * Ring::stride_for(own_ring.frame_bytes()) +
                               (offer.place == Place::gpu_in_use ? Ring::kSpareBytes : 0);
    if (offer.slots < 1 || offer.slots > kMaxSlots || offer.bytes < needed || (declined && on_gpu)) {
      throw protocol::Violation("it offered a ring that cannot hold its frames");
    }
    try {
      Ring ring = on_gpu ? open_gpu_ring(offer, own_ring, setup.device)
                         : open_host_ring(offer, std::move(fds), own_ring, setup.device);
      socket.send(RingAnswer{.taken = 1});
      return ring;
    } catch (const NoDirectPath& error) {
      setup.report_fallback({"", "data_path", error.wanted, "host", error.what(), error.remedy});
      socket.send(RingAnswer{0, to_field(error.what()), to_field(error.remedy)});
    }
  }
}

}  // namespace framewire
