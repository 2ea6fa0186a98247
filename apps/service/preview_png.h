#pragma once

#include <string>

#include "apps/service/contrast.h"

namespace framewire {

/// A grey PNG, whose text chunk "framewire" says in JSON what it shows.
std::string preview_png(const std::string& step, const Picture& picture, const Contrast& contrast);

}  // namespace framewire
