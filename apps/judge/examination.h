#pragma once

#include "apps/judge/tapped_link.h"
#include "apps/judge/verdicts.h"
#include "pipeline/transport/endpoint/pending_connection.h"

namespace framewire::judge {

/// Takes the stream of a sender that has said hello, with a receiver's own link, machine and collector, and
/// adds to `judgement`. It withholds credits once, asks for one frame again if there are checksums, and
/// stops a long stream. `tap` is part of the sender's link. Returns early once `control` is stopping.
void examine(NewPeer sender, TappedLink& tap, Duration timeout, RunControl& control, Judgement& judgement);

}  // namespace framewire::judge
