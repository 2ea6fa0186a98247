#pragma once

#include <functional>
#include <optional>
#include <string>

#include "apps/watch/monitor.h"

namespace framewire {

class PreviewDesk;

/// Takes the bytes of a request and when it came, and gives those of its response. With nothing, the answer
/// is not ready, and it is to be asked again.
using HttpHandler = std::function<std::optional<std::string>(const std::string&, TimePoint)>;

/// For the live page, /preview.png, /status, /history, /metrics, /healthz and /readyz.
HttpHandler make_http_handler(const StatusBoard& board, const Monitor& monitor, PreviewDesk& previews);

}  // namespace framewire
