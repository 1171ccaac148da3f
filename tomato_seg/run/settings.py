"""The options of one call, checked before any work is done. Nothing here needs numba."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self

from tomato_seg.image.method import PROMPTS, Method, Options
from tomato_seg.image.options import AXES, CUT, LAYOUT, MARKERS, TRACK, WORKERS
from tomato_seg.image.steady import Steady
from tomato_seg.methods import BUILD, METHOD, METHODS
from tomato_seg.runtime.lengths import check_length, in_pixels

OPTIONS = {option.name: option for option in (METHOD, *BUILD, *CUT, MARKERS, TRACK, AXES, *LAYOUT, WORKERS)}


@dataclass(frozen=True)
class Settings:
    """A method with its own options, the cut, and what the user says of the image's layout."""

    method: Method
    build: dict[str, Any]
    cut: dict[str, Any]
    layout: dict[str, Any]
    workers: int | None
    axes: str | None = None
    track: bool = False
    is_only_cut: bool = False  # whether nothing above the cut will be asked of the hierarchy
    prompts: dict[str, Any] = field(default_factory=dict)  # those that were given in place of a cut
    steady: Steady | None = None  # the estimates of the series that this is a time point of

    @classmethod
    def of(cls, given: Mapping[str, Any], *, on_tiles: bool = False, is_only_cut: bool = False) -> Self:
        """Return the settings among `given`, or raise a ValueError that names the wrong option."""
        values = {name: option.checked(given.get(name, option.default)) for name, option in OPTIONS.items()}
        method = METHODS[values["method"]]
        build = {option.name: values[option.name] for option in method.options}
        for option in BUILD:
            if option.name not in build and not option.is_default(values[option.name]):
                raise ValueError(f'{option.name} does not apply to method="{method.name}"')
        prompts = {name: given[name] for name in PROMPTS if given.get(name) is not None}
        cut = method.checked_cut(values | prompts)
        for name in prompts if values["track"] else ():
            raise ValueError(f"give {name} or track, not both")
        method.refuse(values, method.refuses_on_tiles if on_tiles else ())
        if values["track"] and on_tiles:
            raise ValueError("track needs each time point as a whole, so it cannot work on tiles; use it on a crop")
        if values["axes"] and values["channel_axis"] != "auto":
            raise ValueError("give axes or channel_axis, not both")
        layout = {option.name: values[option.name] for option in LAYOUT}
        is_only_cut = is_only_cut and not prompts
        return cls(method, build, cut, layout, values["workers"], values["axes"], values["track"], is_only_cut, prompts)

    @property
    def arrays(self) -> dict[str, Any]:
        """The options that were given as arrays."""
        given = (self.build | self.layout | {MARKERS.name: self.prompts.get(MARKERS.name)}).items()
        return {name: value for name, value in given if OPTIONS[name].is_array and not isinstance(value, str | None)}

    def changed(self, values: Mapping[str, Any]) -> Self:
        """Return these settings with other values for some of the build options, layout options and prompts."""
        build, layout, prompts = (
            {name: values.get(name, old) for name, old in own.items()}
            for own in (self.build, self.layout, self.prompts)
        )
        return replace(self, build=build, layout=layout, prompts=prompts)

    def in_pixels(self, image: Any) -> Self:
        """Return these settings with the lengths that have a unit in pixels of the image's finest axis."""
        spacing, unit = self.layout["spacing"] or getattr(image, "spacing", None), getattr(image, "unit", None)
        lengths = {name: value for name, value in self.build.items() if OPTIONS[name].check is check_length}
        return self.changed({name: in_pixels(name, value, spacing, unit) for name, value in lengths.items()})

    def hierarchy(self, tiles: Any) -> Any:
        """Return what the method builds of `tiles`; and build again if the count of segments needs a finer start."""
        tiles.steady = self.steady or Steady()
        build: Callable[..., Any] = import_module(f"tomato_seg.methods.{self.method.name}.build").build
        option, wanted = self.method.count_option, self.cut["n_segments"]
        options = self.build | {"n_segments": wanted, "min_size": self.cut["min_size"], "is_only_cut": self.is_only_cut}
        tree = build(tiles, Options(**options))
        if option and wanted and wanted > tree.most_segments > 0 and self.build[option] != wanted:
            return build(tiles, Options(**options | {option: wanted}))
        return tree

    def parameters(self, used: Mapping[str, Any], layout: Mapping[str, Any], color_space: str) -> dict[str, Any]:
        """Return the options that repeat a build, from those that the method `used` and the image's `layout`."""
        known = {name: OPTIONS[name].checked(layout[name]) for name in ("spacing", "value_range")}
        axis = {} if self.layout["channel_axis"] == "auto" else {"channel_axis": self.layout["channel_axis"]}
        given = {name: value for name, value in (known | {"axes": self.axes}).items() if value is not None}
        return {"method": self.method.name, **used, "color_space": color_space, **axis, **given}
