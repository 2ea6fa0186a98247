# A sensor node with a test pattern. Run gpu.yaml or record.yaml beside it, in either order.
# Between two hosts, set ADDRESS=rdma://HOST:7471 on both, where HOST is the receiver's, and give the
# receiver --set receive.allow=THIS_HOST.
version: 1
pipeline:
  - type: generate
    shape: [4096, 4096]
    dtype: u16
    pattern: scene
    frames: 100
    stream_name: test-pattern
  - type: send
    connect: ${ADDRESS:-tcp://127.0.0.1:7471}
