# A beamline's GPU node, for `framewire serve`. Streams with the metadata kind: dark or kind: flat become
# the calibration maps, and those with kind: sample are corrected with the latest of each. Samples are
# also recorded as they came, so that they can be corrected again.
version: 1
pipeline:
  - type: receive
    listen: ${ADDRESS:-tcp://127.0.0.1:7471}
  - {type: write, name: dark, when: {kind: dark}, path: "${OUTPUT:-output}/dark.npy", overwrite: true}
  - {type: write, name: flat, when: {kind: flat}, path: "${OUTPUT:-output}/flat.npy", overwrite: true}
  - type: correct
    when: {kind: sample}
    dark: ${OUTPUT:-output}/dark.npy
    flat: ${OUTPUT:-output}/flat.npy
  - {type: stats, path: "${OUTPUT:-output}/{stream}-{time}.jsonl"}
  - {type: write, path: "${OUTPUT:-output}/{stream}-{time}.npy"}
  - {type: write, name: raw, from: receive, when: {kind: sample}, path: "${OUTPUT:-output}/raw/{stream}-{time}.npy"}
