version: 1
plugins: [./libbright.so]
pipeline:
  - {type: generate, shape: [480, 640], pattern: scene, frames: 10}
  - {type: bright, threshold: 40000, path: bright.csv}
  - {type: veto, field: bright.count, at_least: 1}
  - {type: write, path: hits.h5}
