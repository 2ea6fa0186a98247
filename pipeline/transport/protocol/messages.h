// What two nodes say to each other. docs/protocol.md gives the bytes.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "framewire/stream.h"
#include "pipeline/base/core/error.h"
#include "pipeline/base/core/range_set.h"
#include "pipeline/base/core/run_control.h"
#include "pipeline/base/device/checksum.h"
#include "pipeline/base/frame/resume_point.h"

namespace framewire::protocol {

inline constexpr std::uint32_t kMagic = 0x52495746;  // "FWIR"
inline constexpr std::uint16_t kVersion = 1;
/// In place of a frame count that is not known, or of the ID in a credit that any frame may use.
inline constexpr std::uint64_t kUnspecified = std::numeric_limits<std::uint64_t>::max();
/// IDs stay below this, so that sums of IDs and counts cannot overflow.
inline constexpr std::uint64_t kIdLimit = std::uint64_t{1} << 63;

/// What a sender must keep to, as docs/protocol.md names it.
enum class Rule : std::uint8_t {
  greeting,
  messages,
  hello,
  reserved,
  epoch,
  credits,
  header,
  every_byte,
  ids,
  heartbeats,
  waiting,
  stop,
  checksums,
  fields,
  end,
  closing,
};

/// The peer broke a rule. That ends its connection.
class Violation : public RunError {
 public:
  explicit Violation(const std::string& what) : Violation(Rule::messages, what) {}
  Violation(Rule rule, const std::string& what)
      : RunError("the peer broke the protocol: " + what), rule_(rule) {}

  Rule rule() const { return rule_; }

 private:
  Rule rule_;
};

/// Bits that a hello asks for and an accept grants. A message or field that belongs to a feature is
/// used only once the feature is granted.
enum Feature : std::uint32_t {
  kChecksums = 1U << 0,
  kResume = 1U << 1,
  kBands = 1U << 2,
  /// With kChecksums: ChecksumKind::xxh3 would do as well as the kind that the hello names.
  kFastChecksums = 1U << 3,
  /// The messages Account, Doubts and Lost.
  kAccounts = 1U << 4,
  /// Each frame has a Fields message.
  kFields = 1U << 5,
  // With these two a frame may be shorter than its credit.
  kCompressed = 1U << 6,
  kTables = 1U << 7,
};
inline constexpr std::uint32_t kVaryingLength = kCompressed | kTables;

struct Hello {
  std::uint32_t magic = kMagic;
  std::uint16_t oldest_version = kVersion;
  std::uint16_t newest_version = kVersion;
  StreamIdentity stream_identity{};
  std::uint64_t first_id = 0;
  std::uint64_t expected_frames = kUnspecified;
  std::uint32_t features = 0;
  std::uint32_t timeout_ms = 0;
  /// How many unacknowledged frames the sender can keep.
  std::uint32_t window = 0;
  std::uint8_t dtype = 0;
  std::uint8_t rank = 0;
  ChecksumKind checksum_kind = ChecksumKind::none;
  std::array<std::uint32_t, 4> shape{};
  /// With kBands: which of how many senders this is, and where its rows begin in the whole frame.
  /// 0 leaves `bands` and `first_row` to the receiver.
  std::uint16_t band = 0;
  std::uint16_t bands = 1;
  std::uint32_t first_row = 0;
  std::string stream_name;
  TextMap metadata;
  TextMap attributes;

  // Only with kResume.
  std::uint64_t sender_instance = 0;
  /// As in the last accept.
  StreamIdentity joint_identity{};
  /// 1 if the receiver has acknowledged frames of this stream before.
  std::uint32_t continued = 0;
  // These two travel before it, as Declaration messages. The fields are without missing_bands.
  std::vector<Field> fields{};
  std::vector<Column> columns{};

  bool operator==(const Hello&) const = default;
};

struct Accept {
  std::uint16_t version = kVersion;
  ChecksumKind checksum_kind = ChecksumKind::none;
  std::uint32_t features = 0;
  std::uint32_t timeout_ms = 0;
  std::uint32_t slots = 0;
  /// How many frames the receiver's steps may hold before they acknowledge any.
  std::uint32_t holds = 0;
  /// Only with kBands: the identity of the stream of whole frames.
  StreamIdentity joint_identity{};

  bool operator==(const Accept&) const = default;
};

enum class RefusalCode : std::uint16_t {
  version = 1,
  stream = 2,
  unavailable = 3,
  not_authorised = 4,
  out_of_step = 5
};

struct Refuse {
  RefusalCode code = RefusalCode::stream;
  std::string reason;

  bool operator==(const Refuse&) const = default;
};

/// Where an RDMA sender writes a frame and its header. Zero on other links.
struct SlotAddress {
  std::uint64_t data = 0;
  std::uint64_t header = 0;
  std::uint32_t data_key = 0;
  std::uint32_t header_key = 0;

  bool operator==(const SlotAddress&) const = default;
};

/// Leave to write one frame.
struct Credit {
  /// Counts from 0 in each epoch.
  std::uint64_t number = 0;
  std::uint64_t frame_id = kUnspecified;
  std::uint32_t slot = 0;
  /// The part of the slot to fill: all of it, unless kBands was granted.
  std::uint32_t offset = 0;
  std::uint32_t length = 0;
  std::uint32_t reserved = 0;
  SlotAddress address;

  bool operator==(const Credit&) const = default;
};

struct Credits {
  std::vector<Credit> credits;

  bool operator==(const Credits&) const = default;
};

/// Every step is done with these frames. With kResume, gaps are acknowledged too.
struct Ack {
  std::vector<Range> ids;

  bool operator==(const Ack&) const = default;
};

/// These frames were dropped before they were transmitted.
struct Gap {
  Range ids;
  std::string reason;

  bool operator==(const Gap&) const = default;
};

struct Heartbeat {
  /// From the sender, so that the receiver can tell when frames are stuck on their way.
  std::uint64_t credits_used = 0;

  bool operator==(const Heartbeat&) const = default;
};

/// The receiver asks the sender to end the stream.
struct Stop {
  bool operator==(const Stop&) const = default;
};

struct End {
  std::uint64_t credits_used = 0;
  /// Unique frames on this connection, those dropped among them.
  std::uint64_t offered = 0;
  std::uint64_t dropped = 0;
  std::uint64_t resent = 0;
  Status status = Status::ok;
  std::string reason;

  bool operator==(const End&) const = default;
};

/// The receiver's last word, once its files are on disk.
struct Totals {
  std::uint64_t completed = 0;
  std::uint64_t dropped = 0;
  std::uint64_t duplicates = 0;

  bool operator==(const Totals&) const = default;
};

struct Abort {
  std::string reason;

  bool operator==(const Abort&) const = default;
};

/// With kChecksums: this frame arrived damaged.
struct Resend {
  std::uint64_t id = 0;

  bool operator==(const Resend&) const = default;
};

/// With kBands: the sender will not use these credits, or the receiver asks it not to.
struct ReturnCredits {
  Range numbers;

  bool operator==(const ReturnCredits&) const = default;
};

/// Between nodes that share a token, before the hello.
struct Challenge {
  std::array<std::uint8_t, 32> nonce{};

  bool operator==(const Challenge&) const = default;
};

struct Proof {
  std::array<std::uint8_t, 32> mac{};

  bool operator==(const Proof&) const = default;
};

/// With kResume: what became of these frames, whether or not they were sent on this connection.
struct Settled {
  std::vector<Range> ids;
  /// Why they were dropped, or empty if they were completed.
  std::string reason;

  bool operator==(const Settled&) const = default;
};

/// With kResume: every frame below `id` is settled.
struct Floor {
  std::uint64_t id = 0;
  /// From the sender: the ID that its source has reached.
  std::uint64_t next_id = 0;
  /// Those of the frames that were between these two nodes.
  Tally below;

  bool operator==(const Floor&) const = default;
};

/// With kResume: the sender has the totals.
struct Bye {
  /// 1 if the stream was cut short and may be taken up again.
  std::uint8_t may_return = 0;

  bool operator==(const Bye&) const = default;
};

/// With kAccounts, before the end: what explains any IDs of which the receiver has never heard, as when a
/// relay has restarted.
struct Account {
  /// The ID that the sender's source has reached.
  std::uint64_t next_id = 0;
  /// All the stream's gaps, and the frames that were settled before the sending process began.
  Tally unsent;

  bool operator==(const Account&) const = default;
};

/// With kAccounts, before the receiver's floor: why its history may not be the whole truth.
struct Doubts {
  /// Frames that have come, and are still in its steps.
  std::vector<Range> under_way;
  /// How many more it may have, or some of its sinks.
  std::uint64_t unlisted = 0;
  Doubt doubt = Doubt::none;

  bool operator==(const Doubts&) const = default;
};

/// An abort by a receiver that no longer has frames which it acknowledged, if the hello asked for kAccounts.
struct Lost {
  std::string reason;

  bool operator==(const Lost&) const = default;
};

/// Before a hello: more of one of its attributes, which may be too long for it.
struct Attribute {
  std::string name;
  std::string piece;

  bool operator==(const Attribute&) const = default;
};

/// Before a hello: its next field, or the next column of its table.
struct Declaration {
  std::uint8_t is_column = 0;
  std::uint8_t dtype = 0;
  std::uint32_t length = 0;
  std::string name;
  std::string unit;

  bool operator==(const Declaration&) const = default;
};

/// With kFields: those of the frame that uses this credit, in the order that they were declared.
struct Fields {
  std::uint64_t credit = 0;
  std::vector<std::uint64_t> values;
  /// With kChecksums, sum(). Else 0.
  std::uint64_t checksum = 0;

  std::uint64_t sum() const {
    return checksum_of_part(ChecksumKind::xxh64, std::as_bytes(std::span(values)), 0) + credit;
  }
  bool operator==(const Fields&) const = default;
};

/// From a listening receiver whose caller has asked, before any hello: who it is.
struct Identity {
  /// Random, and the same at all its addresses.
  std::uint64_t id = 0;
  /// As own_addresses() gives them.
  std::string addresses{};

  bool operator==(const Identity&) const = default;
};

/// In place of a hello: this link is a further path of the connection that has this message's epoch.
struct Join {
  bool operator==(const Join&) const = default;
};

/// On a further path: the frame that used this credit is whole in its slot.
struct Landed {
  std::uint64_t credit = 0;

  bool operator==(const Landed&) const = default;
};

/// A message's type on the wire is its place here, counted from 1: add at the end only.
using Body = std::variant<Hello, Accept, Refuse, Credits, Ack, Gap, Heartbeat, Stop, End, Totals, Abort,
                          Resend, ReturnCredits, Challenge, Proof, Settled, Floor, Bye, Account, Doubts, Lost,
                          Attribute, Declaration, Fields, Identity, Join, Landed>;

struct Message {
  std::uint64_t epoch = 0;
  Body body;

  bool operator==(const Message&) const = default;
};

const char* name_of(const Body& body);

/// Travels with each frame, by whatever way the link has.
struct FrameHeader {
  std::uint64_t epoch = 0;
  std::uint64_t credit = 0;
  std::uint64_t id = 0;
  std::int64_t time_ns = 0;
  std::uint64_t checksum = 0;
  std::uint32_t length = 0;
  /// The field missing_bands, as a relay passes it on.
  std::uint32_t flags = 0;

  bool operator==(const FrameHeader&) const = default;
};
static_assert(sizeof(FrameHeader) == 48);

/// A hello that describes `stream`.
Hello hello_for(const StreamInfo& stream);
/// The stream that `hello` describes. Throws an InputError if that is past the limits.
StreamInfo stream_of(const Hello& hello);
/// Why no receiver of this version could take that stream, if so.
std::optional<Refuse> objection_to(const Hello& hello);
/// Those of the features asked for that this version has.
std::uint32_t features_on_offer(const Hello& hello);
ChecksumKind checksum_on_offer(const Hello& hello);
/// Whether `offered` goes on with `stream`, and its frames have been through the same maps.
bool continues(const StreamInfo& offered, const StreamInfo& stream);

/// Holes in the IDs that are never announced cost memory, so there is a limit.
inline constexpr std::size_t kMaxHoles = 1 << 20;
/// One of several receivers that restarts has a run of IDs for nearly every frame that it has recorded.
inline constexpr std::size_t kMaxHistoryRuns = 1 << 24;

// These two throw a Violation.
void check_ids(Range ids);
void check_holes(const RangeSet& ids, std::size_t limit);

}  // namespace framewire::protocol
