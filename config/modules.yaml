# Puts each frame together from four senders, such as module.yaml.
version: 1
pipeline:
  - type: receive
    listen: ${ADDRESS:-tcp://127.0.0.1:7471}
    senders: 4
  - {type: stats, path: "${OUTPUT:-output}/{stream}-{time}.jsonl"}
