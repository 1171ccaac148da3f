from pathlib import Path

import pytest


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_picture_replaces_a_picture_but_not_labels(command, suffix):
    kept = Path(f"kept.{suffix}")
    assert command(f"a.png --labels {kept} -o seen.{suffix}").status == 0
    labels = kept.read_bytes()
    assert command(f"a.png -o seen.{suffix}").status == 0
    assert command(f"a.png -o {kept}").status == 1
    assert kept.read_bytes() == labels
    assert command(f"a.png -o {kept} --overwrite").status == 0


@pytest.mark.parametrize("flags", ["--method regions --window 5", "--tau nan"])
def test_a_wrong_flag_is_one_error_for_all_images(command, flags):
    Path("b.png").write_bytes(Path("a.png").read_bytes())
    outcome = command(f"a.png b.png {flags}")
    assert (outcome.status, len(outcome.errors), outcome.created) == (2, 1, set())
