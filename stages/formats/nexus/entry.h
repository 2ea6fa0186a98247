#pragma once

#include <functional>

#include "stages/formats/nexus/quantities.h"

namespace framewire::nexus {

/// The groups of an open file that say how some frames were taken. A name is empty if there is no such group.
struct Entry {
  Entry(hid_t open_file, std::string detector_group);

  /// Empty if there is none. Throws an InputError if a link leads nowhere.
  Id find(const std::string& group, const std::string& member) const;
  bool has(const std::string& group, const std::string& member) const;
  /// The unit that DECTRIS uses, if the file is theirs. In any other a number must state its own.
  const char* usual(const char* unit) const { return is_dectris ? unit : ""; }
  /// Runs `work`. If that finds something that it cannot take, warns that `what` is left out.
  void attempt(const char* what, const std::function<void()>& work) const;

  hid_t file;
  std::string detector;
  std::string instrument;
  std::string sample;
  std::string source;
  std::string beam;
  std::vector<std::string> modules;
  bool is_dectris = false;
};

}  // namespace framewire::nexus
