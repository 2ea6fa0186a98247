version: 1
pipeline:
  - {type: generate, shape: [480, 640], pattern: scene, frames: 10}
  - type: python
    function: flatten.py:flatten
    dtype: f32
    fields: {level: {unit: counts}}
    columns: {row: u32, column: u32}
    path: brightest.csv
  - {type: write, path: flat.h5, fields: [python.level]}
