# A sensor node with a GigE Vision or USB3 Vision camera. Run record.yaml beside it.
# Set CAMERA to the camera's IP address, or to its name as arv-tool-0.8 lists it.
version: 1
pipeline:
  - type: camera
    device: ${CAMERA:-127.0.0.1}
    pixel_format: Mono8
    rows: [0, 240]
    columns: [0, 320]
    exposure_us: 10000
    rate: 50
    features: {GainAuto: "Off"}
    frames: 100
  - type: send
    connect: ${ADDRESS:-tcp://127.0.0.1:7471}
