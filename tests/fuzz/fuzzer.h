#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

/// Defines libFuzzer's entry point. The linter reads a folder as one file, which can have only one.
#ifdef __clang_analyzer__
#define FRAMEWIRE_FUZZ(function) [[maybe_unused]] constexpr auto kFuzz_##function = framewire::function;
#else
#define FRAMEWIRE_FUZZ(function)                                                      \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    framewire::function(std::as_bytes(std::span(data, size)));                        \
    return 0;                                                                         \
  }
#endif
