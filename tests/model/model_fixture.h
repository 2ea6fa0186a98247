#pragma once

#include <gtest/gtest.h>

#include <list>

#include "tests/model/attached_gpu.h"
#include "tests/model/copying_dma.h"
#include "tests/model/fake_gpu.h"
#include "tests/model/two_nodes.h"

namespace framewire::model {

/// Gives a test a Nic, and fails it if a rule was broken or an object is left.
class ModelTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  Gpu* fake_gpu(FakeGpuTraits traits = {});
  /// `gpu`, whose memory the NIC then reaches by that GPU's own copies.
  Gpu* attach_by_copies(std::unique_ptr<Gpu> gpu);

  /// Runs a transfer that must succeed at both ends, with every frame.
  static TransferResult deliver(const Transfer& transfer);

  Nic nic;

 private:
  std::list<std::unique_ptr<Gpu>> gpus_;
  std::list<CopyingDma> dmas_;
  std::list<AttachedGpu> attached_;
};

/// Whether `text` has every one of `parts`.
testing::AssertionResult mentions(const std::string& text, std::initializer_list<const char*> parts);

}  // namespace framewire::model
