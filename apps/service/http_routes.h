#pragma once

#include "apps/service/http_access.h"
#include "apps/watch/monitor.h"

namespace httplib {
class Server;
}

namespace framewire {

class PreviewRequests;

/// The live page, /preview.png, /status, /history, /metrics, /healthz and /readyz. `access` guards every
/// path, also one that is added later, as data unless it is listed here as less.
void add_http_routes(httplib::Server& server, const HttpAccess& access, const StatusBoard& board,
                     const Monitor& monitor, PreviewRequests& previews);

}  // namespace framewire
