# One node, no network: a test sensor, binned and measured.
version: 1
pipeline:
  - {type: generate, shape: [4096, 4096], dtype: u16, pattern: scene, frames: 100}
  - {type: bin, factor: 2}
  - {type: stats, path: "output/stats-{time}.jsonl"}
