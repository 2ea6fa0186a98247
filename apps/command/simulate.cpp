#include <fmt/core.h>

#include "apps/command/commands.h"
#include "apps/command/shape_option.h"
#include "apps/process/exit_status.h"
#include "apps/process/signals.h"
#include "apps/simulator/eiger_server.h"
#include "apps/simulator/jungfrau_sender.h"
#include "pipeline/base/core/log.h"
#include "pipeline/base/core/text.h"
#include "pipeline/transport/link/address.h"
#include "stages/detectors/sls/header.h"

namespace framewire {
namespace {

/// For images of so many `pixels`.
simulator::Sample sample_of(const SimulateArguments& arguments, std::uint64_t pixels) {
  constexpr std::uint64_t kMostPixelsDrawn = 1'000'000'000;
  const simulator::Sample sample{arguments.mean, arguments.spots, arguments.hit_every, arguments.seed};
  if (sample.distinct() * pixels <= kMostPixelsDrawn) return sample;
  throw InputError(
      fmt::format("the {} images that it draws beforehand have over {} pixels; lower --hit-every, or make "
                  "the detector smaller",
                  sample.distinct(), kMostPixelsDrawn));
}

/// Takes HOST:PORT too.
Address simulator_address(const char* option, const std::string& scheme, std::string_view given) {
  std::string_view rest = trimmed(given);
  if (lowercase(rest).starts_with(scheme)) rest.remove_prefix(scheme.size());
  try {
    if (rest.find("://") == std::string_view::npos) return Address::parse(rest);
  } catch (const InputError& error) {
    log::debug("{}", error.what());
  }
  throw InputError(fmt::format("{} is '{}'; write {}HOST:PORT, with a port from 1 to 65535", option,
                               printable(given), scheme));
}

void simulate_dectris(const SimulateArguments& arguments) {
  const bool is_stream1 = arguments.protocol == "stream1";
  if (is_stream1 && arguments.thresholds > 1)
    throw InputError("Stream v1 carries one threshold; leave out --thresholds, or --protocol");
  const char* usual = is_stream1 ? "127.0.0.1:9999" : "127.0.0.1:31001";
  const Address address = simulator_address("--listen", "tcp://", arguments.listen.value_or(usual));
  const FrameFormat format{shape_of_option(arguments.shape, {16, 16}), parse_dtype(arguments.dtype).value()};
  format.validate();
  const simulator::Eiger eiger({format, arguments.thresholds, arguments.frames, arguments.rate,
                                arguments.increment_deg, sample_of(arguments, format.elements())});
  simulator::EigerServer server(address,
                                is_stream1 ? simulator::stream1_protocol() : simulator::stream2_protocol());
  log::info("waiting for a receiver of {} at {}", arguments.protocol, server.address());
  for (std::uint64_t series = 1; series <= arguments.series && !interrupted(); ++series) {
    const std::uint64_t sent = server.send_series(eiger, interrupted);
    log::info("series {}: sent {} images of {}", series, sent, to_string(format));
  }
}

std::optional<std::size_t> dark_gain_of(const std::string& name) {
  return name.empty() ? std::nullopt : std::optional<std::size_t>(name.back() - '0');
}

void simulate_jungfrau(const SimulateArguments& arguments) {
  const Address first = simulator_address("--to", "udp://", arguments.to);
  const std::uint64_t pixels = arguments.modules * sls::kModuleRows * sls::kModuleColumns;
  const simulator::Jungfrau detector(
      {arguments.modules, dark_gain_of(arguments.dark), sample_of(arguments, pixels)});
  simulator::JungfrauSender sender(detector, first, arguments.ports);
  if (!arguments.calibration.empty()) {
    detector.write_calibration(arguments.calibration);
    log::info("wrote pedestal.npy, gain.npy and geometry.poni in {}", printable(arguments.calibration));
  }
  if (arguments.frames == 0) return;
  log::info("sending photons of {:.3f} keV to {}", detector.photon_kev(), sender.destinations());
  const std::uint64_t sent =
      sender.send({arguments.first_frame, arguments.frames}, arguments.rate, interrupted);
  log::info("sent {} frames; the next is --first-frame {}", sent, arguments.first_frame + sent);
}

}  // namespace

int simulate_command(const SimulateArguments& arguments) {
  arguments.kind == "dectris" ? simulate_dectris(arguments) : simulate_jungfrau(arguments);
  return kExitDone;
}

}  // namespace framewire
