// Each card's PCIe link against what the card can do.
#include <fmt/core.h>

#include "apps/doctor/inspection.h"
#include "apps/hardware/pci.h"

namespace framewire::doctor {
namespace {

std::string text_of(const PcieLink& link) {
  return fmt::format("{:g} GT/s x{}", link.gigatransfers, link.lanes);
}

bool is_below(const PcieLink& link, const PcieLink& other) {
  return link.gigatransfers < other.gigatransfers || link.lanes < other.lanes;
}

void check_link(Inspection& host, const Card& card, bool slows_when_idle) {
  const Reporter report = host.on("pcie_link", card.name);
  const auto current = host.system.pcie_link(card.pci_address, "current");
  const auto best = host.system.pcie_link(card.pci_address, "max");
  if (!current || !best) {
    return report.unknown("/sys does not give the link's speed and width, as is usual for a virtual device",
                          "see LnkSta in 'sudo lspci -vv' on the physical host");
  }
  if (!is_below(*current, *best)) return report.ok(text_of(*current) + ", its maximum");

  const std::string detail = fmt::format("{}, and the card can do {}", text_of(*current), text_of(*best));
  const auto bridges = pci_place(host.system, card.pci_address).bridges;
  const auto slot = bridges.empty() ? std::nullopt : host.system.pcie_link(bridges.back(), "max");
  if (slot && is_below(*slot, *best)) {
    return report.warning(
        fmt::format("{}, but its slot only {}", detail, text_of(*slot)),
        fmt::format("if that limits the frame rate, move it to a slot with {}", text_of(*best)));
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
