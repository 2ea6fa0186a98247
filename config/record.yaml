# Records every frame as it came, and on a branch a small copy to look at.
version: 1
pipeline:
  - type: receive
    listen: ${ADDRESS:-tcp://127.0.0.1:7471}
  - {type: write, name: raw, path: "output/{stream}-{time}.npy"}
  - {type: bin, from: receive, factor: 8, mode: mean}
  - {type: write, name: preview, path: "output/{stream}-{time}-preview.tif"}
