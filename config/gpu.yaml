# A GPU node: frames land in GPU memory, and are corrected, binned and measured there in one pass.
# With no GPU it runs on the CPU, and says so. Give it maps with
#   --set correct.dark=dark.tif --set correct.flat=flat.tif
# and, for a sensor whose files or sender do not say where it saturates, --set correct.saturation=4095
version: 1
device: auto
pipeline:
  - type: receive
    listen: ${ADDRESS:-tcp://127.0.0.1:7471}
  - {type: correct}
  - {type: bin, factor: 2}
  - {type: stats, path: "output/{stream}-{time}.jsonl"}
