version: 1
pipeline:
  - {type: generate, shape: [480, 640], pattern: scene, frames: 10}
  - {type: kernel, path: edges.cu, dtype: f32, parameters: {gain: 0.5}}
  - {type: write, path: edges.npy}
