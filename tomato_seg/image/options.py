"""The build options, checked. `None` stands for a value that the method chooses from the image."""

from dataclasses import dataclass, fields
from typing import Any

from tomato_seg.runtime.checks import check_choice, check_count, check_flag, check_number

DENSITIES = ("auto", "lattice", "ann", "exact")
METHOD_OPTIONS = {
    "modes": ("bandwidth", "color_threshold", "window", "sigma", "density", "log_density"),
    "regions": ("sigma", "max_segments"),
    "peaks": ("window", "sigma", "dark_objects", "object_size", "height"),
}
WIDEST_WINDOW = 31
LARGEST_SIGMA = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """`tomato_seg.build_hierarchy` describes each option."""

    method: str = "modes"
    bandwidth: float | None = None
    color_threshold: float | None = None
    window: int | None = None
    sigma: float | None = None
    density: Any = "auto"
    log_density: bool = True
    dark_objects: bool = False
    object_size: float | None = None
    height: str = "auto"
    max_segments: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):  # A narrow NumPy scalar would overflow or round in what is computed from it.
            if getattr(value := getattr(self, field.name), "shape", None) == ():
                object.__setattr__(self, field.name, value.item())
        for name in ("bandwidth", "object_size"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), strict=True)
        if self.color_threshold is not None:
            check_number("color_threshold", self.color_threshold, finite=False)
        if self.window is not None and (check_count("window", self.window, 3) % 2 == 0 or self.window > WIDEST_WINDOW):
            raise ValueError(f"window must be odd, from 3 to {WIDEST_WINDOW}, not {self.window}")
        if self.sigma is not None and check_number("sigma", self.sigma) > LARGEST_SIGMA:
            raise ValueError(f"sigma must be at most {LARGEST_SIGMA}, not {self.sigma}; reduce the image instead")
        if isinstance(self.density, str) or self.density is None:
            check_choice("density", self.density, DENSITIES)
        if self.max_segments is not None:
            check_count("max_segments", self.max_segments)
        check_flag("log_density", self.log_density)
        check_flag("dark_objects", self.dark_objects)
        check_choice("height", self.height, ("auto", "distance", "intensity", "both"))
        self._refuse_all_but(("method", *METHOD_OPTIONS[check_choice("method", self.method, METHOD_OPTIONS)]))

    def _refuse_all_but(self, names: tuple[str, ...]) -> None:
        """Refuse any other option that is not at its default, since the method would ignore it."""
        for field in fields(self):
            value = getattr(self, field.name)
            is_default = isinstance(value, str | bool | None) and value == field.default
            if not is_default and field.name not in names:
                raise ValueError(f'{field.name} does not apply to method="{self.method}"')
