# A node that records a Holoscan Sensor Bridge's frames. docs/roce.md has the keys for other firmware.
# Set PORT_ADDRESS to the address of this host's RoCE port, and SENSOR to the board's.
# Once target.json exists, give the board the numbers in it and start it.
version: 1
pipeline:
  - type: roce
    address: ${PORT_ADDRESS:-127.0.0.1}
    peer: ${SENSOR:-127.0.0.1}
    preset: holoscan
    shape: [1080, 1920]
    dtype: u16
    slots: 8
    frames: 100
    publish: target.json
  - type: stats
  - type: write
    path: "output/{stream}-{time}.h5"
