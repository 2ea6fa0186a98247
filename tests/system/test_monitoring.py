"""The dashboard and the alert rules in config/monitoring."""

import json
import re
import subprocess

from harness import ROOT, generate, new_address, receive, send, wait_until
from watching import metrics, needs, start_watched

ALERTS = ROOT / "config/monitoring/alerts.yml"
DASHBOARD = ROOT / "config/monitoring/dashboard.json"
# For each alert, its series a minute apart when all is well, and when it is not.
CASES = {
    "FramewireDown": {'up{job="framewire"}': ("1x20", "1x10 0x9")},
    "FramewireDropsFrames": {'framewire_frames_dropped_total{reason="late"}': ("7x20", "7x17 8x2")},
    "FramewireStreamFailed": {'framewire_streams_total{status="failed"}': ("1x10 0x9", "0x17 1x2")},
    "FramewireStalled": {
        "framewire_frames_in_flight": ("4x20", "4x20"),
        "framewire_frames_completed_total": ("0+9x20", "0+9x10 90x9"),
    },
    "FramewireDamagedFrames": {"framewire_checksum_failures_total": ("2x20", "0x17 1x2")},
    "FramewirePeerAway": {"framewire_peer_connected": ("1x19 0", "1x10 0x9")},
    "FramewireLinkFlaps": {"framewire_reconnects_total": ("0x17 1x2", "0+1x20")},
    "FramewireBackedUp": {"framewire_credit_wait_seconds_total": ("0+6x20", "0+50x20")},
    "FramewireFallback": {"framewire_fallback": ("1x3 stale", "1x20")},
}


def promtool(*arguments):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_metric_and_label_that_they_name_is_served(rig):
    address = new_address("shm")
    # There is a fallback on any host: to the CPU, or from a doorbell behind a copy.
    steps = [receive(address, memory="host"), {"type": "stats"}]
    node, port = start_watched(rig, steps, settings={"dispatch": "doorbell"})
    sender = rig.start([generate(rate=100), send(address)])
    wait_until(lambda: metrics(port)["frames_completed_total"] > 20, "frames")
    served = "\n".join(metrics(port))
    text = ALERTS.read_text() + DASHBOARD.read_text()
    assert set(re.findall(r"framewire_(\w+)", text)) <= set(re.findall(r"^\w+", served, re.MULTILINE))
    labels = set(re.findall(r"{{ ?(?:\$labels\.)?(\w+)", text)) - {"instance"}
    assert labels <= set(re.findall(r'(\w+)="', served))
    sender.stop()
    node.finish()


@needs("promtool", "prometheus")
def test_each_alert_fires_when_it_should(rig):
    promtool("check", "rules", ALERTS)
    assert re.findall(r"alert: (\w+)", ALERTS.read_text()) == list(CASES)
    tests = [
        {
            "name": f"{alert}, {'firing' if fires else 'quiet'}",
            "interval": "1m",
            "input_series": [{"series": name, "values": values[fires]} for name, values in series.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "20m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if fires else [],
                }
            ],
        }
        for alert, series in CASES.items()
        for fires in (False, True)
    ]
    (rig / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", rig / "cases.yml")


@needs("promtool", "prometheus")
def test_dashboard_queries_are_promql(rig):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "1m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (rig / "queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", rig / "queries.yml")
