#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stages/detectors/sls/header.h"

namespace framewire::sls {

/// A module, or with two ports half of one.
struct Origin {
  std::uint16_t column = 0;
  std::uint16_t row = 0;
  std::size_t port = 0;
  /// It tells apart modules that were set up one by one, and so have the same row and column.
  std::uint16_t module_id = 0;

  auto operator<=>(const Origin&) const = default;
};

/// What the first packets show.
struct Census {
  /// Their numbers.
  struct Packets {
    std::uint32_t lowest = 0;
    std::uint32_t highest = 0;
    /// More than strays are above 63. With two ports, each counts only half of a module's packets.
    bool are_of_whole_module = false;
  };

  std::map<Origin, Packets> origins;
  std::size_t frames = 0;
};

/// Which part of the frame each origin fills. Parts count from the top, one or two to a module.
class ModuleMap {
 public:
  /// `ports` has their names, or is empty if they are not listed. Throws an InputError that says which key to
  /// change, if the origins do not fit.
  ModuleMap(const Census& census, std::size_t modules, std::vector<std::string> ports);

  std::size_t parts_per_module() const { return parts_per_module_; }
  std::optional<std::size_t> part_of(const Origin& origin) const;
  /// For the log.
  std::string text() const;

 private:
  void map_by_port(const Census& census);
  void map_by_position(const Census& census);
  void pair_halves();
  std::string name_of(const Origin& origin) const;

  std::size_t modules_;
  std::vector<std::string> ports_;
  std::size_t parts_per_module_ = 1;
  /// By part. Nothing for one that had sent no packet yet.
  std::vector<std::optional<Origin>> origins_;
  bool is_by_port_ = false;
};

}  // namespace framewire::sls
