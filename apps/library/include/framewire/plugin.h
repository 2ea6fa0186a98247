// What a plugin includes: the interface that the built-in steps use. See docs/plugins.md.
#pragma once

#include "pipeline/core/log_line.h"
#include "pipeline/device/gpu.h"
#include "pipeline/step/filling_source.h"
#include "pipeline/step/kinds.h"
#include "pipeline/step/plugin_entry.h"
#include "pipeline/step/recording_sink.h"
#include "pipeline/step/registry.h"
#include "pipeline/step/stream_validity.h"
