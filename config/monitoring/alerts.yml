# Alert rules for Prometheus: list this file under rule_files, and scrape --http as the job "framewire".
# With --http-token-file, give that job "authorization: {credentials_file: FILE}".
groups:
  - name: framewire
    rules:
      - alert: FramewireDown
        expr: up{job="framewire"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Look at the service's log, and check that it runs with --http and that the job has its token.

      - alert: FramewireDropsFrames
        expr: increase(framewire_frames_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has dropped frames as {{ $labels.reason }}"
          description: For receiver_full, the receiver's live page names the step that cannot keep up.

      - alert: FramewireStreamFailed
        expr: increase(framewire_streams_total{status="failed"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A stream has failed on {{ $labels.instance }}"
          description: The live page and the stream's report give the error.

      - alert: FramewireStalled
        expr: min_over_time(framewire_frames_in_flight[2m]) > 0 and increase(framewire_frames_completed_total[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds frames and completes none"
          description: A disk or a receiver is stuck, unless 'accumulate' takes this long to fill a sum.

      - alert: FramewireDamagedFrames
        expr: increase(framewire_checksum_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Frames reach {{ $labels.step }} on {{ $labels.instance }} damaged"
          description: They are sent again. 'framewire doctor' tests the path.

      - alert: FramewirePeerAway
        expr: framewire_peer_connected == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.step }} on {{ $labels.instance }} has lost {{ $labels.peer }}"
          description: The live page says what keeps it away.

      - alert: FramewireLinkFlaps
        expr: increase(framewire_reconnects_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.step }} on {{ $labels.instance }} keeps reconnecting"
          description: Check the cable and the switch, and whether 'timeout' is too short.

      - alert: FramewireBackedUp
        expr: rate(framewire_credit_wait_seconds_total[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.step }} on {{ $labels.instance }} is out of credits most of the time"
          description: The receiver cannot keep up, and its live page names the step. In a replay that is as it should be.

      - alert: FramewireFallback
        expr: framewire_fallback == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $labels.used }} in place of {{ $labels.wanted }}"
          description: The live page gives the reason and the remedy.
