#include <gmock/gmock.h>
#include <unistd.h>

#include "framewire/framewire.h"

namespace framewire {
namespace {

TEST(Library, ReceiverThatEndsByAnExceptionFailsItsSender) {
  const std::string address = "shm://library-test-" + std::to_string(::getpid());
  const framewire::Run sender(framewire::Config::text(
      "{device: cpu, pipeline: [{type: generate, shape: [4, 4], frames: 100}, {type: send, connect: '" +
      address + "'}]}"));
  const auto analyse = [&] {
    Receiver receiver(address);
    while (const auto frame = receiver.next()) {
      if (frame->id() == 3) throw std::domain_error("no fit");
    }
  };
  EXPECT_THROW(analyse(), std::domain_error);
  EXPECT_THAT([&] { sender.finish(); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("ended by an exception")));
  EXPECT_EQ(sender.summary().completed, 3);
}

}  // namespace
}  // namespace framewire
