import os
from pathlib import Path

import pytest


@pytest.mark.parametrize("suffix", ["png", "tif", "npy"])
@pytest.mark.parametrize("flag", ["-o", "--confidence"])
def test_a_result_replaces_its_like_but_not_labels(command, flag, suffix):
    kept = Path(f"kept.{suffix}")
    assert command(f"a.png --labels {kept} {flag} seen.{suffix}").status == 0
    labels = kept.read_bytes()
    assert command(f"a.png {flag} seen.{suffix}").status == 0
    assert command(f"a.png {flag} {kept}").status == 1
    assert kept.read_bytes() == labels
    assert command(f"a.png {flag} {kept} --overwrite").status == 0


def test_a_read_only_folder_is_refused_before_any_work(command, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_, **__: False)  # Permissions do not bind root.
    outcome = command("a.png -o new/")
    assert (outcome.status, outcome.created) == (2, set())
    assert "read-only" in outcome.errors[0]


@pytest.mark.parametrize(
    "flags",
    [
        *("--method regions --window 5", "--tau nan", "--value-range 5", "--value-range 9,1", "--value-range 0,inf"),
        *("--spacing 0,1", "--spacing 1", "--spacing 1,1,1,1", "--channels -1", "--channels 0,1 --color-space rgb"),
        *("--axes QQ", "--tile-size 9,9,9,9", "--tile-size 30 --diagram plots/", "-o a.png/results"),
        *("--method regions --tau gap", "--method regions --min-height 1", "--method regions --small discard"),
        *("--outlines all.json --outline-format zip", "--label-format png", "--tile-size 30 --track"),
    ],
)
def test_a_wrong_flag_is_one_error_for_all_images(command, flags):
    Path("b.png").write_bytes(Path("a.png").read_bytes())
    outcome = command(f"a.png b.png {flags}")
    assert (outcome.status, len(outcome.errors), outcome.created) == (2, 1, set())


@pytest.mark.parametrize(("flags", "start"), [("--point 1,2,3", "--point must"), ("--track", "--track needs")])
def test_an_error_names_the_flag_as_it_is_typed(command, flags, start):
    assert command(f"a.png {flags}").errors[0].startswith(f"error: a.png: {start}")
