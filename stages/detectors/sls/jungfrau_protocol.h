#pragma once

#include "stages/detectors/sls/module_map.h"
#include "stages/packets/protocol.h"

namespace framewire::sls {

class JungfrauProtocol final : public packets::Protocol {
 public:
  struct Settings {
    std::string step;
    std::size_t modules = 1;
    /// The middle ones of each module.
    std::size_t read_rows = kModuleRows;
    /// As ModuleMap takes them.
    std::vector<std::string> ports{};
  };

  explicit JungfrauProtocol(Settings settings);

  static std::vector<Field> fields();

  const packets::Layout& layout() const override { return layout_; }
  packets::Piece locate(const packets::Datagram& datagram) const override;
  void survey(std::span<const packets::Datagram> first) override;
  void stamp(packets::Bytes header, FrameStamp& frame) const override;

 private:
  void suggest_read_rows(const Census& census) const;

  Settings settings_;
  /// The packets that a module sends, as numbered with one port.
  Range sent_;
  packets::Layout layout_;
  std::optional<ModuleMap> map_;
};

}  // namespace framewire::sls
