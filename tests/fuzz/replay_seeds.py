"""Inputs for replay_fuzzer.cpp to start from."""

import io
import json
import tarfile


def replay_seeds():
    yield b'\0\xef\xbb\xbf"frame";"time_ns";missing_bands\r\n3;1700;0\r\n1;1800;2\r\n7;1900;0'
    yield b"\1first,count,reason\n0,1,late\n2,9,vetoed\n3,1,summed\n"
    status = {"status": "continued", "finished": True, "frames": 3, "shape": [1, 2], "dtype": "u8", "part": 1}
    status |= {"start_time": "t", "first_id": 1, "first_time_ns": 5, "expected_frames": 8, "dropped": {"late": 3}}
    yield (
        b"\2" + json.dumps(status | {"attributes": {"dealt": "1", "rows.unit": "m", "invalid.rows": "0 1 1"}}).encode()
    )
    captures = [
        {"core:sample_start": 0, "core:global_index": 7, "core:datetime": "2024-02-29T12:00:00.25+01:00"},
        {"core:sample_start": 5, "core:global_index": 20, "core:header_bytes": 4, "framewire:frame": 9},
        {"core:sample_start": 11, "core:frequency": 1e9},
    ]
    fields = {"core:datatype": "cu16_le", "core:sample_rate": 3, "framewire:frame_shape": [2]}
    metadata = json.dumps({"global": fields, "captures": captures}).encode()
    yield b"\3" + metadata
    for form in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=form) as archive:
            for extension, content in {"meta": metadata, "data": bytes(range(84))}.items():
                entry = tarfile.TarInfo(f"{'long' * 30}/a.sigmf-{extension}")
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
        yield b"\4" + packed.getvalue()[:5120]
