# Corrects a Data Exchange scan with its own darks and flats: SCAN=$PWD/scan.h5 framewire run config/tomography.yaml
version: 1
pipeline:
  - {type: read, path: "${SCAN}", dataset: /exchange/data}
  - type: correct
    dark: {path: "${SCAN}", dataset: /exchange/data_dark}
    flat: {path: "${SCAN}", dataset: /exchange/data_white}
    fill: neighbours
  - {type: stats, path: "output/transmission-{time}.csv"}
  - {type: write, path: "output/transmission-{time}.h5", compression: bslz4}
