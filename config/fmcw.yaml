# A 77 GHz FMCW radar with four antennas, on a test sensor. docs/radar.md walks through it.
version: 1
pipeline:
  - type: generate
    pattern: radar
    shape: [4, 128, 256]
    frames: 10
    stamp: false
    radar: {sample_rate_hz: 10e6, carrier_hz: 77e9, pulse_interval_s: 50e-6, slope_hz_per_s: 30e12}
    targets:
      - {range_m: 8, velocity_mps: 1.5, snr_db: -18}
      - {range_m: 21, velocity_mps: -9, snr_db: -12}
      - {range_m: 37, velocity_mps: 14, snr_db: -22}
      - {range_m: 15, velocity_mps: 0, snr_db: 10}  # a wall
  - {type: range_fft, window: hann}
  - {type: mti, mode: mean}
  - {type: doppler, window: hann}
  - {type: cfar, combine: sum, pfa: 1e-9, path: "output/targets-{time}.csv"}
  - {type: write, path: "output/range-doppler-{time}.npy"}
