#pragma once

#include "framewire/source.h"

namespace framewire::roce {

std::unique_ptr<Source> make_roce_source(const StepConfig& config, StreamInfo stream,
                                         const StepContext& context);

}  // namespace framewire::roce
