# Takes a stream in on ADDRESS and passes it on to NEXT, with its IDs. A frame is acknowledged to the
# sensor only once the next node has acknowledged it.
version: 1
pipeline:
  - type: receive
    listen: ${ADDRESS:-tcp://127.0.0.1:7471}
  - type: send
    connect: ${NEXT:-tcp://127.0.0.1:7472}
