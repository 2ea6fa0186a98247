#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

namespace framewire::dectris {

/// The object that `text` holds. Null if it holds anything else, or is longer than a detector's ever are.
nlohmann::json json_object_in(std::string_view text);

}  // namespace framewire::dectris
