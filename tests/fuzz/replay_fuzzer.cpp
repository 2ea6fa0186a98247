// What says where a file's frames came from: a recording's lists and status, and SigMF's captures and
// archives. The first byte chooses one, and the other files are sound.
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "pipeline/base/core/error.h"
#include "stages/formats/frame_file.h"
#include "stages/formats/provenance.h"
#include "tests/fuzz/fuzzer.h"

namespace framewire {
namespace {

struct ReplayedFile {
  const char* suffix;
  /// Of the file that is then read.
  const char* read_as;
  std::string_view sound;
};

constexpr std::array kReplayedFiles{
    ReplayedFile{".raw.frames.csv", ".raw", "frame,time_ns\n1,5\n4,6\n5,7\n"},
    ReplayedFile{".raw.gaps.csv", ".raw", "first,count,reason\n2,2,late\n"},
    ReplayedFile{
        ".raw.framewire.json", ".raw",
        R"({"status": "ok", "finished": true, "frames": 3, "shape": [2], "dtype": "u8", "first_id": 0,
                     "expected_frames": 9, "dropped": {"late": 2}})"},
    ReplayedFile{".sigmf-meta", ".sigmf-meta", ""}, ReplayedFile{".sigmf", ".sigmf", ""}};

void replay_all(const std::filesystem::path& path) {
  FrameFile file({.path = path, .shape = Shape{2}});
  std::vector<std::byte> frame(file.format().bytes());
  const Timeline timeline = file.provenance().timeline();
  std::uint64_t frames = 0;
  for (const Timeline::Run& run : timeline.runs()) {
    if (!timeline.reason_of(run).empty()) continue;
    frames += run.ids.count;
    file.read(run.position + run.ids.count - 1, frame.data());
    file.provenance().stamped(run.position, {});
  }
  if (frames != file.frames()) std::abort();
  file.provenance().summary();
  file.provenance().missing_part(true);
}

void fuzz_replay(std::span<const std::byte> bytes) try {
  if (bytes.empty()) return;
  const std::string stem = fmt::format("replayed-{}", ::getpid());
  const ReplayedFile& chosen =
      kReplayedFiles.at(static_cast<std::size_t>(bytes.front()) % kReplayedFiles.size());
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()) + 1, bytes.size() - 1);
  std::ofstream(stem + ".raw") << "frames";
  std::ofstream(stem + ".sigmf-data") << std::string(960, 's');
  for (const ReplayedFile& file : kReplayedFiles)
    std::ofstream(stem + file.suffix, std::ios::binary) << (&file == &chosen ? text : file.sound);
  replay_all(stem + chosen.read_as);
} catch (const InputError&) {
  return;
}

}  // namespace
}  // namespace framewire

FRAMEWIRE_FUZZ(fuzz_replay)
