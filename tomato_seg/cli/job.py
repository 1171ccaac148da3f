"""One image, from its open file to its written results, in memory or on tiles."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tomato_seg.cli.frames import read_frames
from tomato_seg.cli.plan import Plan
from tomato_seg.cli.sources import Input
from tomato_seg.files.atomic import writing
from tomato_seg.files.header import Stored
from tomato_seg.image.method import PROMPTS
from tomato_seg.outputs.base import Job, Joint, Output

_SEGMENTING = 0.88  # Its share of the progress bar. The rest is for writing.


def run_job(
    image: Input, stored: Stored, plan: Plan, job: Job, outputs: Sequence[Output]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Write all results of an image or none. Return the facts for its summary, and its parts of the shared files."""
    counts: list[int] = []
    first: dict[str, Any] = {}
    parts, valid, labelled, stitched = {}, 0, 0, 0
    with job.drafts, job.exits:
        with job.progress.part(0, _SEGMENTING):
            for frame in read_frames(image, stored, plan, job):
                for output in outputs:
                    with writing(output.path):
                        output.add(frame)
                first = first or {"shape": frame.labels.shape, "parameters": frame.parameters, **frame.facts()}
                counts.append(frame.count)
                valid, labelled = valid + frame.valid, labelled + frame.labelled()
                stitched += frame.facts().get("stitched_bytes", 0)
                del frame  # Its hierarchy is large.
        shares = np.linspace(_SEGMENTING, 1, len(outputs) + 1).tolist()
        for output, (start, stop) in zip(outputs, pairwise(shares), strict=True):
            with writing(output.path), job.progress.part(start, stop):
                if isinstance(output, Joint) and output.name in job.shared:
                    parts[output.name] = output.part()
                else:
                    output.finish()
    is_cut = plan.given.keys().isdisjoint(PROMPTS)
    facts = {
        "shape": first["shape"],
        "frames": len(counts),
        "segments": sum(counts),
        **({"segments_per_frame": counts} if job.picture.is_series else {}),
        "discarded": 1 - labelled / valid if valid and first["parameters"] and is_cut else 0.0,
        "masked": 1 - valid / (math.prod(first["shape"]) * len(counts)),
        "outputs": {output.name: str(output.path) for output in outputs},
    }
    return facts | first | ({"stitched_bytes": stitched} if job.is_tiled else {}), parts
