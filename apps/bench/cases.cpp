#include "apps/bench/cases.h"

#include <fmt/core.h>

#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/tcp/tcp_connect.h"

namespace framewire::bench {
namespace {

using namespace trials;

constexpr std::size_t kReferenceBytes = 32 * kMiB;
constexpr std::size_t kSmallBytes = 4 * kKiB;
constexpr double kPacedRate = 1000;

const char* side(bool on_gpu) { return on_gpu ? "gpu" : "host"; }

class CaseList {
 public:
  explicit CaseList(const Rig& rig) : rig_(rig), main_(rig.transports.front()) {}

  std::vector<Case> build() {
    for (const Transport transport : rig_.transports) add_directions(transport);
    add_steps();
    add_both_ways();
    for (const std::size_t bytes : {4 * kKiB, 64 * kKiB, kMiB, 8 * kMiB, 32 * kMiB, 128 * kMiB}) {
      add("size", human_bytes(bytes), inward(bytes));
    }
    for (const std::uint32_t slots : {1, 2, 4, 8, 16}) {
      add("depth", fmt::format("{} slot{}", slots, slots == 1 ? "" : "s"), inward(kReferenceBytes))
          .far[0]
          .slots = slots;
    }
    for (const Transport transport : rig_.transports) add_staging(transport);
    if (rig_.far_gpu) add_dispatch();
    return std::move(cases_);
  }

 private:
  Case inward(std::size_t bytes) const { return one_way(rig_, main_, false, rig_.far_gpu, bytes); }

  Case& add(std::string group, std::string name, Case added) {
    added.group = std::move(group);
    added.name = std::move(name);
    return cases_.emplace_back(std::move(added));
  }

  void add_directions(Transport transport) {
    for (const auto& [from_gpu, to_gpu] :
         {std::pair{false, true}, {true, true}, {true, false}, {false, false}}) {
      if ((from_gpu && !rig_.near_gpu) || (to_gpu && !rig_.far_gpu)) continue;
      add("direction", fmt::format("{} {} to {}", name_of(transport), side(from_gpu), side(to_gpu)),
          one_way(rig_, transport, from_gpu, to_gpu, kReferenceBytes));
    }
  }

  void add_steps() {
    add("steps", "correct, bin 2, stats", inward(kReferenceBytes)).far[0].steps = Steps::imaging;
    add("steps", "stats on 4 KiB", inward(kSmallBytes)).far[0].steps = Steps::stats;
  }

  void add_both_ways() {
    Case& both = add("duplex", "both ways at once", inward(kReferenceBytes));
    Case back = one_way(rig_, main_, rig_.far_gpu, false, kReferenceBytes);
    back.near[0].channel = back.far[0].channel = 1;
    both.near.push_back(back.far[0]);
    both.far.push_back(back.near[0]);
  }

  /// TCP always stages, and shared memory has a choice only for a sender on a GPU.
  void add_staging(Transport transport) {
    const bool has_choice = rig_.near_gpu || (rig_.far_gpu && transport != Transport::shm);
    if (transport == Transport::tcp || !has_choice) return;
    for (const bool staged : {false, true}) {
      Case& added = add("staging", fmt::format("{} {}", name_of(transport), staged ? "staged" : "direct"),
                        one_way(rig_, transport, rig_.near_gpu, rig_.far_gpu, kReferenceBytes));
      added.near[0].staged = added.far[0].staged = staged;
    }
  }

  Case paced(Dispatch dispatch) const {
    Case added = inward(kSmallBytes);
    added.paced = true;
    added.near[0].rate = kPacedRate;
    added.far[0].steps = Steps::convert;
    added.far[0].dispatch = dispatch;
    return added;
  }

  void add_dispatch() {
    constexpr std::array kModes{Dispatch::callback, Dispatch::poll, Dispatch::doorbell};
    for (const Dispatch dispatch : kModes) add("latency", name_of(dispatch), paced(dispatch));
    for (const Dispatch dispatch : kModes) {
      Case& trip = add("round-trip", name_of(dispatch), paced(dispatch));
      trip.far[0].side = Side::echo;
      End back = trip.near[0];
      back.side = Side::receiver;
      back.channel = 1;
      back.takes_echo = true;
      // Over shared memory, pulling from the GPU would make two processes take turns on it.
      trip.far[0].staged = main_ == Transport::shm;
      trip.near.push_back(back);
    }
  }

  const Rig& rig_;
  Transport main_;
  std::vector<Case> cases_;
};

}  // namespace

Case one_way(const Rig& rig, Transport transport, bool from_gpu, bool to_gpu, std::size_t frame_bytes) {
  End sender;
  sender.on_gpu = from_gpu;
  sender.shape = shape_of_bytes(frame_bytes);
  // Stamping a frame on the GPU takes longer than sending it to the same GPU.
  sender.stamped = !from_gpu;
  sender.seconds = rig.seconds;
  sender.connections = default_tcp_connections();
  End receiver = sender;
  receiver.side = Side::receiver;
  receiver.on_gpu = to_gpu;
  receiver.opens_gpu = from_gpu && transport == Transport::shm;
  return {"", "", transport, {sender}, {receiver}};
}

std::vector<Case> standard_cases(const Rig& rig) { return CaseList(rig).build(); }

}  // namespace framewire::bench
