#include "apps/judge/verdicts.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "pipeline/base/core/text.h"

namespace framewire::judge {
namespace {

struct RuleText {
  Rule rule;
  const char* name;
  const char* remedy;
  /// What it takes to exercise the rule.
  const char* needs;
};

constexpr const char* kNeedsHello = "a hello";
constexpr const char* kNeedsFrame = "a frame";

constexpr std::array<RuleText, static_cast<std::size_t>(Rule::closing) + 1> kRuleTexts{{
    {Rule::greeting, "greeting",
     "begin with the 24 bytes 'FWLK', 01 00, 01, 00 and so on: by RDMA as the request's private data, and by "
     "TCP on the control connection and then on each frame connection",
     "a connection"},
    {Rule::messages, "messages",
     "give each message its 16-byte header and all its fields, little-endian and unpadded; send the hello "
     "first, and only heartbeats until the accept",
     kNeedsHello},
    {Rule::hello, "hello",
     "send a hello as soon as the link is up, with its fields at the offsets in the table", kNeedsHello},
    {Rule::reserved, "reserved", "set reserved and unused fields to zero, as later versions may read them",
     kNeedsHello},
    {Rule::epoch, "epoch", "choose a number other than 0, and put it in every message and frame header",
     kNeedsHello},
    {Rule::credits, "credits",
     "use each credit once, oldest first, and put its number and the epoch in the frame's header; by RDMA, "
     "write that to the credit's header address no later than the immediate",
     kNeedsFrame},
    {Rule::header, "header",
     "give the header the frame's length; by RDMA, also the length of the write with the immediate, which is "
     "the ID's low 32 bits, big-endian; by TCP, the same header in each chunk, and chunks that do not "
     "overlap",
     kNeedsFrame},
    {Rule::every_byte, "every_byte",
     "write all of each frame, from its credit's address, and by RDMA give its last write the immediate; "
     "count a frame in a heartbeat or the end only once it is on its way",
     kNeedsFrame},
    {Rule::ids, "ids",
     "count up by one from the hello's first ID, and announce each frame that is dropped, once, in a gap "
     "with a reason of up to 32 of a-z 0-9 _",
     kNeedsFrame},
    {Rule::heartbeats, "heartbeats",
     "say something in every fifth of the accept's timeout_ms, also while waiting for a credit, and queue no "
     "more writes ahead of a heartbeat than the link clears in that time",
     "a stream of at least 3 frames"},
    {Rule::waiting, "waiting", "with no credit, wait, or drop the frame and send a gap; write nothing",
     "a stream of at least 3 frames"},
    {Rule::stop, "stop", "on a stop, finish the frames under way and send the end",
     "a stream that would go on well past 64 frames"},
    {Rule::checksums, "checksums",
     "sum each frame by the kind that the accept names, and answer a resend with that frame, on the next "
     "credit; if only some frames fail, test the path with 'framewire doctor --connect'",
     "a hello that asks for checksums, and a frame"},
    {Rule::fields, "fields",
     "send one fields message for each credit used, with the values that were declared",
     "a hello that asks for fields, and a frame"},
    {Rule::end, "end",
     "finish with an end that counts the credits used, the unique frames with the dropped ones, and the "
     "frames in gaps",
     "a stream that comes to its end"},
    {Rule::closing, "closing",
     "after the end, wait for the totals; then close the connection, or with resuming send bye",
     "a stream that comes to its end"},
}};

}  // namespace

void Verdicts::note(Rule rule, Grade grade, std::string detail) {
  auto& [worst, text] = noted_.try_emplace(rule, Grade::ok, "").first->second;
  if (worst != Grade::ok && grade <= worst) return;
  worst = grade;
  text = std::move(detail);
}

std::vector<Finding> Verdicts::findings() const {
  std::vector<Finding> findings;
  for (const RuleText& text : kRuleTexts) {
    const auto found = noted_.find(text.rule);
    if (found == noted_.end()) {
      findings.push_back(
          {text.name, "", Grade::unknown, fmt::format("not exercised: it takes {}", text.needs)});
      continue;
    }
    const auto& [grade, detail] = found->second;
    findings.push_back({text.name, "", grade, detail, grade == Grade::ok ? "" : text.remedy});
  }
  return findings;
}

std::size_t Judgement::count(Grade grade) const {
  return static_cast<std::size_t>(std::ranges::count(verdicts.findings(), grade, &Finding::grade));
}

std::string to_text(const Judgement& judgement) {
  return fmt::format(
      "The sender at {}, over {}, by the rules in docs/protocol.md:\n\n{}\n"
      "Frames: {}. Rules kept: {}, broken: {}, not exercised: {}.\n",
      printable(judgement.peer), judgement.transport, to_text(judgement.verdicts.findings()),
      judgement.frames, judgement.count(Grade::ok) + judgement.count(Grade::warning),
      judgement.count(Grade::failure), judgement.count(Grade::unknown));
}

nlohmann::ordered_json to_json(const Judgement& judgement) {
  auto rules = nlohmann::ordered_json::array();
  for (const Finding& finding : judgement.verdicts.findings()) rules.push_back(to_json(finding));
  return {{"address", judgement.peer},
          {"transport", judgement.transport},
          {"frames", judgement.frames},
          {"rules", std::move(rules)}};
}

}  // namespace framewire::judge
