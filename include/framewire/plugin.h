// What a plugin includes: the interface that the built-in steps use. See docs/plugins.md.
#pragma once

#include "framewire/assembler.h"
#include "framewire/invalid_pixels.h"
#include "framewire/log.h"
#include "framewire/sink.h"
#include "framewire/source.h"
#include "framewire/table.h"
#include "framewire/transform.h"

/// Goes up whenever a plugin that is already built could no longer run: when a class that it sees changes its
/// layout or its virtual functions.
#define FRAMEWIRE_PLUGIN_INTERFACE "6"

/// A plugin has this and its version in its file, where they can be read without running any of its code.
#define FRAMEWIRE_PLUGIN_MARK "framewire plugin interface "

/// Begins the function that adds a plugin's steps: FRAMEWIRE_PLUGIN(registry) { registry.add(...); }
#define FRAMEWIRE_PLUGIN(registry)                                                \
  extern "C" [[gnu::visibility("default")]] const char* framewire_plugin_mark() { \
    return FRAMEWIRE_PLUGIN_MARK FRAMEWIRE_PLUGIN_INTERFACE;                      \
  }                                                                               \
  extern "C" [[gnu::visibility("default")]] void framewire_add_steps(framewire::Registry&(registry))
