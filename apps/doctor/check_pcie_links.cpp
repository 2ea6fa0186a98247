// Each card's PCIe link against what the card can do.
#include <fmt/core.h>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"
#include "pipeline/base/core/text.h"

namespace framewire::doctor {
namespace {

struct PcieLink {
  double gigatransfers = 0;
  std::int64_t lanes = 0;

  std::string text() const { return fmt::format("{:g} GT/s x{}", gigatransfers, lanes); }
  bool below(const PcieLink& other) const {
    return gigatransfers < other.gigatransfers || lanes < other.lanes;
  }
};

/// `which` is "current" or "max". A virtual function has the speed "Unknown" and a width of 0 or 255.
std::optional<PcieLink> read_link(const SystemFiles& system, const std::string& address, const char* which) {
  const std::string stem = fmt::format("{}/{}_link_", SystemFiles::pci_folder(address), which);
  const auto speed = parse_number(split(system.text(stem + "speed").value_or(""), ' ').front());
  const auto lanes = system.integer(stem + "width");
  if (!speed || !lanes || *lanes < 1 || *lanes > 32) return std::nullopt;
  return PcieLink{*speed, *lanes};
}

void check_link(Inspection& host, const Card& card, bool slows_when_idle) {
  const Reporter report = host.on("pcie_link", card.name);
  const auto current = read_link(host.system, card.pci_address, "current");
  const auto best = read_link(host.system, card.pci_address, "max");
  if (!current || !best) {
    return report.unknown("/sys does not give the link's speed and width, as is usual for a virtual device",
                          "see LnkSta in 'sudo lspci -vv' on the physical host");
  }
  if (!current->below(*best)) return report.ok(current->text() + ", its maximum");

  const std::string detail = fmt::format("{}, and the card can do {}", current->text(), best->text());
  const auto bridges = pci_place(host.system, card.pci_address).bridges;
  const auto slot = bridges.empty() ? std::nullopt : read_link(host.system, bridges.back(), "max");
  if (slot && slot->below(*best)) {
    return report.warning(
        fmt::format("{}, but its slot only {}", detail, slot->text()),
        fmt::format("if that limits the frame rate, move it to a slot with {}", best->text()));
  }
  if (slows_when_idle && current->lanes == best->lanes) {
    return report.ok(detail + "; an idle GPU lowers its speed, so look again under load");
  }
  report.warning(detail,
                 "reseat the card and any riser, and check the slot's lanes and generation in the firmware");
}

}  // namespace

void check_pcie_links(Inspection& host) {
  for (const Card& nic : host.nics) check_link(host, nic, false);
  for (const Card& gpu : host.gpus) check_link(host, gpu, true);
}

}  // namespace framewire::doctor
