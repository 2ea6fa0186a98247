# The GPU node of a pulsed radar. Measure it with: framewire bench --config config/pulsed.yaml
version: 1
pipeline:
  - type: receive
    listen: ${ADDRESS:-tcp://127.0.0.1:7471}
    shape: [2048, 4096]
    dtype: ci16
    radar: {sample_rate_hz: 10e6, carrier_hz: 3e9, pulse_interval_s: 500e-6}
  - {type: pulse_compress, waveform: {bandwidth_hz: 8e6, duration_s: 25.6e-6}, window: hamming}
  - {type: doppler, window: hann}
  - {type: cfar, pfa: 1e-6, path: "output/detections-{time}.csv"}
