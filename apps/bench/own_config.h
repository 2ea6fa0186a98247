#pragma once

#include <filesystem>
#include <list>

#include "apps/bench/cases.h"
#include "apps/link_trials/peer.h"
#include "apps/sample_jobs/files.h"

namespace framewire::bench {

/// A user's config, made ready to be measured. Its link leads to the peer, which feeds a `receive` or
/// drains a `send`. Its outputs go to a new folder on the same disk, which is removed afterwards.
class OwnConfig {
 public:
  OwnConfig(const std::filesystem::path& file, std::vector<std::string> overrides, const Rig& rig,
            trials::Peer& peer);
  OwnConfig(const OwnConfig&) = delete;
  OwnConfig& operator=(const OwnConfig&) = delete;

  const Case& as_case() const { return case_; }

 private:
  void describe_case(const Rig& rig, bool receives, bool sends);
  std::string scratch_path(const Node& path);

  Registry registry_;
  std::list<TemporaryFolder> scratch_;
  PipelineConfig config_;
  Case case_;
};

}  // namespace framewire::bench
