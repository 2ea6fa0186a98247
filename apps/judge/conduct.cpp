#include "apps/judge/conduct.h"

#include <fmt/core.h>

#include <algorithm>

namespace framewire::judge {

Conduct::Conduct(protocol::Hello hello, Duration timeout, TimePoint now, Verdicts& verdicts)
    : hello_(std::move(hello)), timeout_(timeout), verdicts_(verdicts), heard_at_(now) {
  check_hello();
}

void Conduct::check_hello() {
  const bool asks_for_checksums = (hello_.features & protocol::kChecksums) != 0;
  const auto kind = static_cast<unsigned>(hello_.checksum_kind);
  if (asks_for_checksums && !has_checksums())
    verdicts_.broken(Rule::hello, fmt::format("it asks for checksums of kind {}, not 1 or 2", kind));
  if (hello_.timeout_ms == 0)
    verdicts_.doubted(Rule::hello, "its timeout_ms is 0, so a receiver's heartbeats keep to its own timeout");
  if (!asks_for_checksums && kind != 0)
    verdicts_.broken(Rule::reserved,
                     fmt::format("its hello has checksum kind {} without feature 1, not 0", kind));
  if (std::ranges::any_of(std::span(hello_.shape).subspan(hello_.rank), [](auto size) { return size != 0; }))
    verdicts_.broken(Rule::reserved, fmt::format("its shape is not 0 after its {} axes", hello_.rank));
}

void Conduct::hear(const TappedLink::Heard& heard, std::uint64_t credits_issued, TimePoint now) {
  if (!heard.frames.empty() || !heard.messages.empty()) heard_at_ = now;
  for (const TappedLink::Frame& frame : heard.frames) check_frame(frame);
  for (const protocol::Message& message : heard.messages) {
    has_said_end_ |= std::holds_alternative<protocol::End>(message.body);
    if (const auto* gap = std::get_if<protocol::Gap>(&message.body)) check_gap(*gap);
    if (const auto* fields = std::get_if<protocol::Fields>(&message.body))
      has_damaged_fields_ |= has_checksums() && fields->checksum != fields->sum();
    const auto* beat = std::get_if<protocol::Heartbeat>(&message.body);
    if (beat != nullptr && beat->credits_used > credits_issued) {
      verdicts_.broken(Rule::heartbeats,
                       fmt::format("a heartbeat counts {} credits as used, and {} were issued",
                                   beat->credits_used, credits_issued));
    }
  }
}

void Conduct::check_silence(TimePoint now) {
  longest_silence_ = std::max(longest_silence_, now - heard_at_);
  // The rule is a fifth. The rest allows for a busy host at either end.
  if (longest_silence_ <= timeout_ / 2) return;
  verdicts_.broken(Rule::heartbeats, fmt::format("it said nothing for over {:g} s, and must every {:g} s",
                                                 to_seconds(timeout_ / 2), to_seconds(timeout_ / 5)));
}

void Conduct::check_frame(const TappedLink::Frame& frame) {
  const protocol::FrameHeader& header = frame.header;
  const auto reserved = [&](const std::string& what) {
    verdicts_.broken(Rule::reserved, fmt::format("the header of frame {} has {}", header.id, what));
  };
  if (frame.sets_reserved) reserved("bytes other than 0 at offsets 52 to 63");
  if (header.checksum != 0 && !has_checksums()) reserved("a checksum, and the accept granted none");
  if (header.flags != 0 && !implies_bands(hello_.attributes))
    reserved(fmt::format("{:#x} at offset 44, and the stream has no bands", header.flags));

  if (header.id >= protocol::kIdLimit) return;
  check_within_stream({header.id, 1});
  // With these two features a frame may be due again, after later ones.
  if (!has_checksums() && (hello_.features & protocol::kResume) == 0) {
    if (offered_.contains(header.id)) {
      verdicts_.doubted(Rule::ids,
                        fmt::format("ID {} came twice, and its second frame is passed over", header.id));
    } else if (header.id < last_id_) {
      verdicts_.doubted(Rule::ids, fmt::format("frame {} came after frame {}, and is recorded in that order",
                                               header.id, *last_id_));
    }
  }
  last_id_ = header.id;
  offered_.insert({header.id, 1});
}

void Conduct::check_gap(const protocol::Gap& gap) {
  const Range ids = gap.ids;
  if (ids.count == 0 || ids.first >= protocol::kIdLimit || ids.count > protocol::kIdLimit - ids.first) return;
  if (plain_reason(gap.reason) != gap.reason) {
    verdicts_.broken(Rule::ids, fmt::format("a gap has the reason '{}', which is counted as 'other'",
                                            gap.reason.substr(0, 64)));
  }
  check_within_stream(ids);
  offered_.insert(ids);
}

void Conduct::check_within_stream(Range ids) {
  if (ids.first < hello_.first_id) {
    verdicts_.broken(Rule::ids,
                     fmt::format("ID {} is below the hello's first ID, {}", ids.first, hello_.first_id));
  } else if (ids.end() - hello_.first_id > hello_.expected_frames) {
    verdicts_.broken(Rule::ids, fmt::format("ID {} is past the {} frames that the hello expects from ID {}",
                                            ids.end() - 1, hello_.expected_frames, hello_.first_id));
  }
}

}  // namespace framewire::judge
