#pragma once

#include "framewire/invalid_pixels.h"
#include "framewire/transform.h"
#include "stages/imaging/scan.h"

namespace framewire::imaging {

/// Has each scan leave out the invalid pixels of a step's input.
class ScanChecks {
 public:
  ScanChecks(const StepConfig& step, Device& device)
      : validity_(step.attributes, step.input, device),
        by_value_(InvalidRule::find(step.attributes).has_numbers()) {}

  Scan for_frame(Scan scan, const Launch& launch) const {
    scan.validity = validity_.in_frame(launch.frame.missing_bands);
    scan.checks = by_value_ || scan.validity.has_places();
    return scan;
  }

 private:
  StreamValidity validity_;
  bool by_value_;
};

}  // namespace framewire::imaging
