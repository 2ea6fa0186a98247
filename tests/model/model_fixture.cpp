#include "tests/model/model_fixture.h"

#include "pipeline/base/core/log.h"

namespace framewire::model {

// The fallbacks that tests provoke would bury their results.
void ModelTest::SetUp() { log::set_level(log::Level::error); }

void ModelTest::TearDown() {
  const std::vector<std::string> none;
  EXPECT_EQ(nic.take_broken_rules(), none);
  EXPECT_EQ(nic.live_objects(), none);
}

Gpu* ModelTest::fake_gpu(FakeGpuTraits traits) {
  auto gpu = std::make_unique<FakeGpu>(std::move(traits));
  attached_.emplace_back(nic, *gpu, *gpu);
  gpus_.push_back(std::move(gpu));
  return &attached_.back();
}

Gpu* ModelTest::attach_by_copies(std::unique_ptr<Gpu> gpu) {
  Gpu& kept = *gpus_.emplace_back(std::move(gpu));
  return &attached_.emplace_back(nic, kept, dmas_.emplace_back(kept));
}

TransferResult ModelTest::deliver(const Transfer& transfer) {
  TransferResult result = run_transfer(transfer);
  for (const EndResult* end : {&result.sender, &result.receiver}) {
    SCOPED_TRACE(end == &result.sender ? "the sender" : "the receiver");
    EXPECT_EQ(end->status, Status::ok) << end->error;
    EXPECT_EQ(end->completed, transfer.frames);
  }
  return result;
}

testing::AssertionResult mentions(const std::string& text, std::initializer_list<const char*> parts) {
  for (const char* part : parts) {
    if (text.find(part) == std::string::npos)
      return testing::AssertionFailure() << "'" << part << "' is not in: " << text;
  }
  return testing::AssertionSuccess();
}

}  // namespace framewire::model
