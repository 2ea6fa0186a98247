# Finds hits among a DECTRIS detector's images, and keeps them with a profile of every image.
# Set DETECTOR to its Stream2 address, or run `framewire simulate dectris --increment 0` beside it.
version: 1
pipeline:
  - type: dectris
    connect: ${DETECTOR:-tcp://127.0.0.1:31001}
  - {type: integrate, bins: 1000, unit: q_nm^-1}
  - {type: write, name: profiles, path: "output/profiles-{time}.h5"}
  - {type: spots, from: dectris, path: "output/spots-{time}.jsonl"}
  - {type: veto, field: spots.count, at_least: 10}
  - {type: write, name: hits, path: "output/hits-{time}.nxs", layout: nxmx, compression: bslz4}
