"""OME-TIFF sets and scenes, and the versions of OME-Zarr."""

import json

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tomato_seg.files.formats import files_of_image, is_image_file
from tomato_seg.files.read import scene_names

PLANES = np.random.default_rng(0).integers(0, 4096, (2, 20, 30), np.uint16)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def document(owner, *images):
    space = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><OME xmlns="{space}" UUID="urn:uuid:{owner}">{"".join(images)}</OME>'


def image(name, files, size=0.5):
    """An image with a channel in each file."""
    channels = "".join(f'<Channel Name="of {file}"/>' for file in files)
    planes = "".join(
        f'<TiffData FirstC="{at}" IFD="0"><UUID FileName="{file}.tif">urn:uuid:{file}</UUID></TiffData>'
        for at, file in enumerate(files)
    )
    sizes = f'SizeX="30" SizeY="20" SizeZ="1" SizeT="1" SizeC="{len(files) or 1}" PhysicalSizeX="{size}"'
    pixels = f'<Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{channels}{planes or "<MetadataOnly/>"}</Pixels>'
    return f'<Image Name="{name}">{pixels}</Image>'


def write_set(folder, *images, has_companion):
    pointer = '<BinaryOnly MetadataFile="set.companion.ome"/>'
    if has_companion:
        (folder / "set.companion.ome").write_text(document("set", *images))
    for name, plane in zip("ab", PLANES, strict=True):
        xml = document(name, *([pointer] if has_companion else images))
        tifffile.imwrite(folder / f"{name}.tif", plane, description=xml, metadata=None)
    return [folder / "a.tif", folder / "b.tif"]


@pytest.mark.parametrize("has_companion", [False, True])
def test_any_file_of_a_set_opens_the_whole_image(tmp_path, read, has_companion):
    files = write_set(tmp_path, image("planned", "", 9), image("taken", "ab"), has_companion=has_companion)
    for path in [*files, files, *[tmp_path / "set.companion.ome"] * has_companion]:
        picture = read(path)
        assert_array_equal(picture.data, np.moveaxis(PLANES, 0, -1))
        assert (picture.spacing, picture.channel_names) == ((0.5, 0.5), ("of a", "of b"))
    assert sorted(files_of_image(files[1])) == files
    assert not is_image_file(tmp_path / "set.companion.ome")
    files[0].unlink()
    with pytest.raises(ValueError, match=r"planes are in a\.tif"):
        ts.read_image(files[1])


@pytest.mark.parametrize("has_companion", [False, True])
def test_a_file_for_each_position_gives_its_own_position(tmp_path, read, has_companion):
    _, second = write_set(tmp_path, image("A1", "a"), image("A2", "b", 2), has_companion=has_companion)
    picture = read(second.rename(tmp_path / "renamed.tif"))
    assert_array_equal(picture.data, PLANES[1])
    assert (picture.spacing, scene_names(tmp_path / "renamed.tif")) == ((2, 2), ["A2"])
    assert files_of_image(tmp_path / "a.tif") == [tmp_path / "a.tif"]


def test_a_lost_or_damaged_companion_is_named(tmp_path):
    first, _ = write_set(tmp_path, image("taken", "ab"), has_companion=True)
    (tmp_path / "set.companion.ome").write_text("<OME ")
    with pytest.raises(ValueError, match=r"companion set\.companion\.ome is truncated"):
        ts.read_image(first)
    (tmp_path / "set.companion.ome").unlink()
    with pytest.raises(ValueError, match=r"set\.companion\.ome, which is not beside it"):
        ts.read_image(first)
    assert files_of_image(first) == [first]


def test_no_name_hides_a_scene_and_no_two_are_the_same(tmp_path, read):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for number, name in enumerate(["Overview", "Well", "Well"]):
            file.write(PLANES[0] + number, compression="zlib", metadata={"Name": name})
    assert scene_names(tmp_path / "a.ome.tif") == ["Overview", "Well 1", "Well 2"]
    assert_array_equal(read(tmp_path / "a.ome.tif", scene="Well 2").data, PLANES[0] + 2)


def test_ome_zarr_06_has_its_axes_in_a_coordinate_system(tmp_path, read):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("0", data=PLANES)
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", "unit": "nanometer"} for name in "yx")]
    steps = [{"type": "scale", "scale": [1, 4, 5]}, {"type": "translation", "translation": [0, 10, 20]}]
    level = {
        "path": "0",
        "coordinateTransformations": [{"type": "sequence", "output": {"name": "own"}, "transformations": steps}],
    }
    systems = [{"name": "other", "axes": []}, {"name": "own", "axes": axes}]
    group.attrs["ome"] = {"version": "0.6", "multiscales": [{"coordinateSystems": systems, "datasets": [level]}]}
    picture = read(tmp_path / "a.zarr")
    assert (picture.data.shape, picture.spacing, picture.origin, picture.unit) == ((20, 30, 2), (4, 5), (10, 20), "nm")


def test_ome_zarr_02_nests_its_chunks_without_saying_so(tmp_path, read):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    group.attrs["multiscales"] = [{"version": "0.2", "datasets": [{"path": "0"}]}]
    group.create_array("0", data=PLANES[None, None], chunk_key_encoding={"name": "v2", "separator": "/"})
    notes = json.loads((tmp_path / "a.zarr/0/.zarray").read_text())
    del notes["dimension_separator"]
    (tmp_path / "a.zarr/0/.zarray").write_text(json.dumps(notes))
    assert_array_equal(read(tmp_path / "a.zarr").data, PLANES)


def test_the_fields_of_a_plate_are_its_scenes(tmp_path, ome_zarr, read):
    plate = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": "A/1"}, {"path": "B/3"}]}
    for number, well in enumerate(("A/1", "B/3")):
        plate.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
        omero = {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}
        ome_zarr(tmp_path / "a.zarr" / well / "0", PLANES + number, "cyx", omero=omero)
    assert scene_names(tmp_path / "a.zarr") == ["A/1/0", "B/3/0"]
    picture = read(tmp_path / "a.zarr", scene="B/3/0", channels=[1])
    assert_array_equal(picture.data, PLANES[1] + 1)
    assert picture.channel_names == ("GFP",)


def test_written_zarr_has_a_compressor_that_java_readers_know(tmp_path):
    ts.write_tiled(tmp_path / "a.zarr", PLANES[0])
    assert json.loads((tmp_path / "a.zarr/0/.zarray").read_text())["compressor"]["id"] == "blosc"


@pytest.mark.parametrize("change", [('SizeX="30"', 'SizeX="60"'), ("<Pixels", "& <Pixels")])
def test_one_page_is_read_even_if_its_description_no_longer_fits(tmp_path, change):
    xml = document("a", image("cropped", "a")).replace(*change)
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], description=xml, metadata=None)
    with pytest.warns(UserWarning, match="plain TIFF"):
        assert_array_equal(ts.read_image(tmp_path / "a.tif").data, PLANES[0])
    tifffile.imwrite(tmp_path / "a.tif", PLANES, description=xml, metadata=None)
    with pytest.raises(ValueError, match="OME-XML"):
        ts.read_image(tmp_path / "a.tif")


def test_a_description_counts_beside_tifffiles_own_but_not_if_it_claims_too_much(tmp_path):
    xml = document("a", image("plane", "a"))
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], description=xml)
    assert ts.read_image(tmp_path / "a.tif").spacing == (0.5, 0.5)
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], description=xml.replace('SizeZ="1"', 'SizeZ="900000000"'))
    with pytest.raises(ValueError, match="too short for 900,000,000 planes"):
        ts.read_image(tmp_path / "a.tif")
