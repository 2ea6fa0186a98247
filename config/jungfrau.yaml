# One JUNGFRAU module, from its packets to photons. GAIN is its gain file, and docs/jungfrau.md has the commands.
# Run it first with KIND=dark, for dark frames in all three gains: they become the pedestal.
version: 1
pipeline:
  - type: sls
    listen: ${LISTEN:-udp://127.0.0.1:50001}
    allow: ["${DETECTOR:-127.0.0.1}"]
    frames: ${FRAMES:-100}
    metadata: {kind: "${KIND:-sample}"}
  - {type: jungfrau_pedestal, when: {kind: dark}}
  - {type: write, name: pedestal, path: output/pedestal.h5, overwrite: true}
  - type: jungfrau
    when: {kind: sample}
    pedestal: output/pedestal.h5
    gain: ${GAIN:-output/gain.npy}
    photon_kev: ${PHOTON_KEV:-12.4}
  - {type: stats, path: "output/photons-{time}.csv"}
  - {type: write, path: "output/photons-{time}.h5", compression: bslz4}
