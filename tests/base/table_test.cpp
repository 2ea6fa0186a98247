#include "framewire/table.h"

#include <gmock/gmock.h>

#include <random>

#include "framewire/error.h"

namespace framewire {
namespace {

const FrameFormat hits =
    FrameFormat::of_table({{"flag", DType::u8}, {"id", DType::u64}, {"xy", DType::f32, "m", 2}}, 13);

TEST(Table, GivesBackItsRowsWhetherOrNotItIsPacked) {
  std::mt19937_64 random(3);
  for (std::size_t rows = 0; rows <= hits.most_rows(); ++rows) {
    std::vector<std::byte> roomy(hits.bytes(), std::byte{0xff});
    std::vector<std::byte> packed = roomy;
    std::vector<std::uint8_t> flags;
    std::vector<std::uint64_t> ids;
    std::vector<float> places;
    TableWriter writer(hits, roomy.data());
    for (std::size_t row = 0; row < rows; ++row) {
      const float x = places.emplace_back(static_cast<float>(random()));
      writer.add_row({flags.emplace_back(random()), ids.emplace_back(random()), x, places.emplace_back(-x)});
    }
    EXPECT_EQ(writer.is_full(), rows == hits.most_rows());
    const std::size_t bytes = TableView(hits, roomy.data()).pack_into(packed.data());
    EXPECT_EQ(bytes, 8 + (rows + 7) / 8 * 8 + rows * 16);
    EXPECT_NO_THROW(TableView(hits, packed.data()).check(bytes));
    EXPECT_THROW(TableView(hits, packed.data()).check(bytes - 1), InputError);
    for (const TableView& table : {TableView(hits, roomy.data()), TableView(hits, packed.data())}) {
      EXPECT_THAT(table.column<std::uint8_t>("flag"), testing::ElementsAreArray(flags));
      EXPECT_THAT(table.column<std::uint64_t>("id"), testing::ElementsAreArray(ids));
      EXPECT_THAT(table.column<float>("xy"), testing::ElementsAreArray(places));
    }
  }
}

TEST(Table, RefusesWhatItCannotHold) {
  std::vector<std::byte> data(hits.bytes());
  TableWriter writer(hits, data.data());
  while (!writer.is_full()) writer.add_row({1, 2, 3, 4});
  EXPECT_THROW(writer.add_row({1, 2, 3, 4}), RunError);
  const TableView table(hits, data.data());
  EXPECT_THROW(table.column<float>("id"), InputError);
  EXPECT_THROW(table.numbers("absent"), InputError);
  ++reinterpret_cast<TableHeader*>(data.data())->rows;
  EXPECT_THROW(table.check(data.size()), InputError);
}

TEST(Number, KeepsEveryDigitAndSaturates) {
  EXPECT_EQ(to_string(Number(UINT64_MAX)), "18446744073709551615");
  EXPECT_EQ(Number(INT64_MAX - 1).as<std::uint64_t>(), std::uint64_t{INT64_MAX} - 1);
  EXPECT_EQ(Number(-1).as<std::uint64_t>(), 0U);
  EXPECT_EQ(Number(1e30).as<std::int64_t>(), INT64_MAX);
  EXPECT_EQ(std::stod(to_string(Number(0.1 + 0.2))), 0.1 + 0.2);
}

}  // namespace
}  // namespace framewire
