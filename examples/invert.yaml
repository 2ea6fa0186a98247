version: 1
plugins: [./libinvert.so]
pipeline:
  - {type: generate, shape: [480, 640], frames: 10}
  - {type: invert, white: 60000}
  - {type: write, path: negative.npy}
