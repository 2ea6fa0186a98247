# Records each series of a DECTRIS detector whole, as NXmx, with a row of figures for each image.
# Set DETECTOR to tcp://HOST:31001, and use `framewire serve` to take one series after another.
# diffraction.yaml integrates the images, and keeps only the hits.
version: 1
pipeline:
  - type: dectris
    connect: ${DETECTOR:-tcp://127.0.0.1:31001}
  - type: stats
    path: output/stats-{meta.series_id}-{time}.csv
  - type: write
    path: output/series-{meta.series_id}-{time}.nxs
    layout: nxmx
    compression: bslz4
