# Records each series of a DECTRIS detector as it was compressed, with a row of figures for each image.
# Set DETECTOR to tcp://HOST:31001, and use `framewire serve` to take one series after another.
version: 1
pipeline:
  - type: dectris
    connect: ${DETECTOR:-tcp://127.0.0.1:31001}
  - type: stats
    path: output/stats-{meta.series_id}-{time}.csv
  - type: write
    path: output/series-{meta.series_id}-{time}.h5
    compression: bslz4
