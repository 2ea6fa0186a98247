// What each file format provides.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "framewire/stream.h"
#include "stages/formats/input_file.h"
#include "stages/formats/output_file.h"

namespace framewire {

class Fetch;
struct SampleMarks;

/// A field that a file has for each of its frames, or with one number for all.
struct FieldSeries {
  Field field;
  std::vector<Number> numbers{};
};

/// All that is known of an array once its file is open.
struct ArrayFacts {
  DType dtype = DType::u8;
  Shape shape;
  std::size_t granule_bytes = 1;
  /// If not 0, it is stored in bslz4 chunks, which each stand for a slice of the first axis, of so many
  /// bytes.
  std::uint64_t bslz4_chunk_bytes = 0;
  /// Where the file says what a frame is.
  std::optional<Shape> stated_frame;
  /// Not 0 for a run of samples, which may end anywhere. More than one channel are the last axis.
  std::uint64_t channels = 0;
  /// For a run of samples, where the file gives their times, gaps or frequencies.
  std::shared_ptr<const SampleMarks> marks;
  /// For a detector's data file, the number of its first image in the series.
  std::optional<std::uint64_t> first_image;
  TextMap attributes;
  /// For frames of the usual shape.
  std::vector<FieldSeries> series;
  /// For each attribute that cannot be told, the error if the user does not give it either.
  TextMap doubts;
  /// Not empty if the file lacks frames that it was meant to have, as when a series was stopped: a sentence
  /// that names the file and says what is wrong. `shape` then covers only what comes before, which may be
  /// nothing.
  std::string shortfall;
  /// What whoever streams it should be told. It reads on from the file's name.
  std::string warning;
  /// It is a whole recording of a stream that had only gaps, and its reader wants those.
  bool has_only_gaps = false;

  /// A frame's shape, unless the user gives another.
  Shape usual_frame() const;
  /// The largest value if that would overflow.
  std::uint64_t bytes() const;
  bool lacks_frames() const { return shape.empty() || (bytes() == 0 && !has_only_gaps); }
};

/// A file's data as one array, in C order and little-endian.
class ArrayReader : public ArrayFacts {
 public:
  virtual ~ArrayReader() = default;
  /// Offset and size are multiples of `granule_bytes`.
  virtual void read(std::uint64_t offset, std::span<std::byte> bytes) = 0;
  /// Adds to `fetch` the work of reading those `bytes`, for other threads to do. If only read() can give
  /// them, it returns false or throws an InputError, and `fetch` is then of no use.
  virtual bool locate(Range /*bytes*/, Fetch& /*fetch*/) { return false; }
  /// The same for the bslz4 chunk that stands for just those `bytes`, as it is stored, if it is no longer
  /// than `most`. Its lengths are checked. `fetch` is empty so far.
  virtual bool locate_chunk(Range /*bytes*/, std::size_t /*most*/, Fetch& /*fetch*/) { return false; }
};

/// For a file that ends before its first frame does. In a glob or a series, those before it can still be
/// chosen.
std::unique_ptr<ArrayReader> no_frames(std::string shortfall);

/// For an array that lies in one piece from `offset` on. Throws if the file is too short.
std::unique_ptr<ArrayReader> read_contiguous(InputFile file, std::uint64_t offset, DType dtype, Shape shape,
                                             bool big_endian = false);

/// Turns each number of `dtype` in `bytes` from one byte order to the other.
void swap_byte_order(std::span<std::byte> bytes, DType dtype);

/// For elements of a type that no frame has: `widen` turns whole granules of `stored` into elements of
/// `dtype`. A granule is `stored_granule` bytes before that, and `granule` after.
struct Widening {
  DType dtype = DType::u8;
  std::size_t stored_granule = 1;
  std::size_t granule = 1;
  std::function<void(std::span<const std::byte> stored, std::span<std::byte> wide)> widen;
};
std::unique_ptr<ArrayReader> read_widened(std::unique_ptr<ArrayReader> stored, Shape shape, Widening how);

/// `reversed` has the axes of the array in the opposite order.
std::unique_ptr<ArrayReader> read_fortran_order(std::unique_ptr<ArrayReader> reversed);

/// An array that is opened when it is needed.
struct ArrayPart {
  std::string name;
  std::function<std::unique_ptr<ArrayReader>()> open;
};

/// The frames of each part in turn, with one part open at a time. Throws unless their frames are alike, or
/// with `regrouped` at least their axes after the first.
std::unique_ptr<ArrayReader> read_joined(std::vector<ArrayPart> parts, bool regrouped);

/// The start of a recording that was cut short.
struct WholeFrames {
  std::uint64_t count = 0;
  /// Where the last of them ends, or 0 with none.
  std::uint64_t bytes = 0;
};

/// For frames that lie end to end after a header: at most `limit` of them.
WholeFrames whole_frames_after(std::uint64_t header_bytes, const OutputFile& file, const FrameFormat& format,
                               std::uint64_t limit);

/// Lays frames out in an OutputFile, after any that it has. The file's owner flushes and closes it.
class ArrayWriter {
 public:
  virtual ~ArrayWriter() = default;
  virtual void append(const std::byte* frame) = 0;
  /// Makes the file whole as it stands.
  virtual void complete() {}
};

std::unique_ptr<ArrayWriter> write_raw(OutputFile& file, const FrameFormat& format);

}  // namespace framewire
