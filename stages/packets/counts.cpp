#include "stages/packets/counts.h"

#include <algorithm>

#include "pipeline/base/core/log.h"
#include "pipeline/base/frame/packet_names.h"
#include "pipeline/transport/link/socket_address.h"

namespace framewire::packets {

void Counts::refuse(const char* fault, const sockaddr* from) {
  constexpr std::chrono::seconds kQuietTime(10);
  ++foreign;
  Fault& seen = faults_[fault];
  ++seen.packets;
  const TimePoint now = Clock::now();
  if (now < seen.next_log) return;
  seen.next_log = now + kQuietTime;
  log::warning("{}: left out a packet{} that {}{}", step_, from != nullptr ? " from " + host_of(*from) : "",
               fault, seen.packets > 1 ? fmt::format(" ({} such so far)", seen.packets) : "");
}

const char* Counts::commonest_fault() const {
  const auto most = std::ranges::max_element(faults_, {}, [](const auto& one) { return one.second.packets; });
  return most == faults_.end() ? nullptr : most->first;
}

std::map<std::string, double> Counts::summary() const {
  std::map<std::string, double> figures{{kSocketDropsFigure, socket_drops}};
  for (const auto& [fate, count] : {std::pair{"received", received},
                                    {"lost", lost},
                                    {"late", late},
                                    {"repeated", repeated},
                                    {"foreign", foreign}})
    figures[std::string(kPacketsPrefix) + fate] = static_cast<double>(count);
  return figures;
}

}  // namespace framewire::packets
