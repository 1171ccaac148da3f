"""The line of text under the sliders."""

from tomato_seg.methods import METHODS
from tomato_seg.napari_plugin.workbench import Workbench


def describe(bench: Workbench) -> str:
    """Say how many segments there are, why not as many as were asked for, and which is selected."""
    if not bench.output.is_shown:
        return "The layer of segments was removed. Move a slider to get a new one."
    count = len(bench.cuts.ranks[bench.frame])
    text, asked = f"{count:,} segment{'s' * (count != 1)}", bench.cuts.options.get("n_segments", count)
    if bench.selection.frame is not None:  # At any other time point, the sliders seem to do nothing.
        text += f" at t={bench.selection.frame}"
    if count == 0:
        text += (
            ": lower the minimum size" if len(bench.segmentation.trees[bench.frame].nodes) else ": nothing was found"
        )
    elif asked != count:
        text += f", the nearest to {asked:,} that can be reached"
        if asked > count and (option := METHODS[bench.segmentation.options["method"]].count_option):
            text += f" without a higher {option}"
    if bench.measures is not None and bench.measures.checksum != bench.cuts.checksum:
        text += f"; {len(bench.measures.rows(bench.frame)['label']):,} after your edits"
    if bench.label and bench.anchor is not None:
        text += f". Segment {bench.label} is selected"
    return f"{text}."
