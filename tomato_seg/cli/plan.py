"""A run as the flags describe it: the images, the options of each stage, and the results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomato_seg.cli import flags
from tomato_seg.cli.checks import check_flags
from tomato_seg.cli.companions import MASKS, is_for_each_image, with_companions
from tomato_seg.cli.sources import Input, find_inputs, is_folder
from tomato_seg.cli.targets import Targets, find_targets
from tomato_seg.cli.wording import describe, passed_over_text
from tomato_seg.files.formats import sources_of
from tomato_seg.files.masks import read_labels, read_mask_lazily
from tomato_seg.files.read import read_image
from tomato_seg.run.settings import OPTIONS
from tomato_seg.runtime.cores import usable_cores


@dataclass(frozen=True)
class Plan:
    """Everything that is settled before the first image is opened."""

    given: Mapping[str, Any]  # The flags.
    inputs: Sequence[Input]
    passed_over: Mapping[str, int]  # Files in the folders, by reason.
    targets: Targets
    opening: Mapping[str, Any]  # For `open_image`.
    masks: Mapping[str, Any]  # Those of the `MASKS` that serve all images. They may stay in their files.
    tags: Mapping[str, Any]  # Fields of the `Picture` that the user overrules.
    options: Mapping[str, Any]  # For `Settings.of`.
    tile_size: int | Sequence[int] | None

    @property
    def workers(self) -> int:
        return self.given.get("workers") or usable_cores()


def make_plan(inputs: Sequence[str], given: Mapping[str, Any]) -> Plan:
    """Turn the flags that were given into a plan, or raise an error if no image could be segmented with them."""

    def pick(*names: str | None) -> dict[str, Any]:
        return {name: given[name] for name in names if name and name in given}

    check_flags(given)
    helpers = {name: value for name, value in given.items() if name in OPTIONS and isinstance(value, Path)}
    if "" in inputs:
        raise ValueError("an input's name is empty")

    named = [Path(text) for text in inputs]
    companions = {"labels": Path(given["from_labels"])} if "from_labels" in given else {}
    companions |= {name: helpers.pop(name) for name in MASKS if name in helpers and is_for_each_image(helpers[name])}
    images, files, passed_over = find_inputs(named, given, [*helpers.values(), *companions.values()])
    if not images:
        but = f"; {passed_over_text(passed_over)}" if passed_over else ""
        hint = "" if "recursive" in given else " (--recursive enters subfolders)"
        raise ValueError(f"no images in {', '.join(inputs)}{hint}{but}")
    for kind, place in companions.items():
        images = with_companions(images, place, kind)
    is_batch = len(images) > 1 or len(named) > 1 or is_folder(named[0]) or given.get("scene") == "all"
    protected = [*files, *helpers.values(), *(path for image in images for path in image.companions.values())]
    protected += [source for path in protected for source in sources_of(path)]
    targets = find_targets(given, protected, is_batch=is_batch, is_alone=len(images) == 1)

    opening, options = (
        pick("axes", "channel_axis", "scene"),
        pick(*(flag.name for flag in flags.BUILD + flags.CUT + flags.PROMPTS)),
    )
    if opening.get("channel_axis") == "none":
        opening["channel_axis"] = None
    for name in helpers.keys() - MASKS:
        reader = read_labels if name == "markers" else lambda path: read_image(path).data
        options[name] = _read(OPTIONS[name].flag, helpers[name], reader)
    for name, value in options.items():
        if isinstance(value, str) and name in OPTIONS and (load := OPTIONS[name].load):
            load(value)
    tags = pick("color_space", "spacing", "unit", "value_range")
    sides = given.get("tile_size", ())
    return Plan(
        given=given,
        inputs=images,
        passed_over=passed_over,
        targets=targets,
        opening=opening,
        masks={name: _read(OPTIONS[name].flag, helpers[name], read_mask_lazily) for name in MASKS if name in helpers},
        tags={name: value for name, value in tags.items() if value != "auto"},
        options=options,
        tile_size=sides[0] if len(sides) == 1 else sides or None,
    )


def _read(flag: str, path: Path, reader: Callable[[Path], Any]) -> Any:
    try:
        return reader(path)
    except (OSError, ValueError) as error:
        raise ValueError(f"{flag} {path}: {describe(error, path)}") from error
