// Runs a scan whose Reducers merge into one result, in an order that never varies.
#pragma once

#include "pipeline/base/core/parallel.h"
#include "stages/imaging/image_pass.h"
#include "stages/imaging/reductions.h"

namespace framewire::imaging {

/// Enough scratch for any reduction.
inline constexpr std::size_t kReductionScratchBytes = sizeof(GridScratch<RegionSums>);

/// Each thread begins with a copy of `blank`. With no multiprocessors, it runs on the CPU.
template <class Pixel, class Reducer>
struct Reduction {
  Reducer blank;
  unsigned multiprocessors = 0;

  /// Leaves a Reducer::Result at the start of the launch's result.
  void operator()(const Scan& scan, const Launch& launch) const;
};

template <class Pixel, class Reducer>
void reduce_on_gpu(const Reduction<Pixel, Reducer>& reduction, const Scan& scan, const Launch& launch);

/// Gives the packets of task `task` of `tasks` to `reducer`.
template <class Pixel, class Reducer>
void scan_on_cpu(const Scan scan, const std::byte* frame, std::size_t task, std::size_t tasks,
                 Reducer& reducer) {
  const std::size_t packets = scan.packets<Pixel>();
  const std::size_t end = packets * (task + 1) / tasks;
  const auto walk = [&](auto item) {
    for (auto index = static_cast<std::uint32_t>(packets * task / tasks); index < end; ++index) {
      item.load(scan, frame, index);
      item.add_to(reducer, scan);
    }
  };
  scan.checks ? walk(ScanItem<Pixel, true>{}) : walk(ScanItem<Pixel, false>{});
}

/// The split depends on the frame alone, so results do not change with the number of cores.
inline std::size_t scan_tasks(std::size_t packets) { return std::clamp<std::size_t>(packets >> 14, 1, 256); }

template <class Pixel, class Reducer>
void Reduction<Pixel, Reducer>::operator()(const Scan& scan, const Launch& launch) const {
  if constexpr (FRAMEWIRE_WITH_CUDA != 0) {
    if (launch.stream != nullptr) return reduce_on_gpu(*this, scan, launch);
  }
  const FramePlace place = launch.frame.place;
  const std::size_t tasks = scan_tasks(scan.packets<Pixel>());
  auto* partial = launch.scratch.at<typename Reducer::Total>(place);
  parallel_for(tasks, [&](std::size_t task) {
    Reducer reducer = blank;
    scan_on_cpu<Pixel>(scan, launch.input.at<std::byte>(place), task, tasks, reducer);
    partial[task] = reducer.total();
  });
  typename Reducer::Total total;
  for (std::size_t task = 0; task < tasks; ++task) total.merge(partial[task]);
  *launch.result.at<typename Reducer::Result>(place) = blank.finish(total);
}

}  // namespace framewire::imaging
