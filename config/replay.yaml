# A sensor node that plays a file, or replays a recording: SCAN=/data/scan.tif framewire run config/replay.yaml
version: 1
pipeline:
  - type: read
    path: ${SCAN}
  - type: send
    connect: ${ADDRESS:-tcp://127.0.0.1:7471}
