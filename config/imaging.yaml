# A beam monitor, on a test sensor. docs/imaging.md walks through it.
version: 1
pipeline:
  - {type: generate, pattern: scene, shape: [512, 512], frames: 70, distinct: 70, stamp: false}
  - type: stats
    path: output/beam-{time}.jsonl
    regions: {slit: {rows: [96, 224], columns: [128, 384]}}
    centroid: true
    histogram: {bins: 64, range: [0, 65536]}
  - {type: crop, rows: [96, 224], columns: [128, 384]}
  - {type: veto, threshold: 40000, min_pixels: 150, path: "output/hits-{time}.csv"}
  - {type: accumulate, frames: 10, mode: mean}
  - {type: write, path: "output/slit-{time}.h5", compression: bslz4}
