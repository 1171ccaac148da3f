"""The formats that GDAL alone reads: virtual rasters, ENVI and Erdas Imagine."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tests.files.maps import NORTH_UP, bands, create
from tomato_seg.files.masks import read_labels

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize(("driver", "name"), [("VRT", "b.vrt"), ("ENVI", "b.img"), ("ENVI", "b"), ("HFA", "b.img")])
def test_the_formats_of_gis_programs_read_as_their_geotiff(tmp_path, read, driver, name, count):
    create(tmp_path / "a.tif", bands(count), nodata=7).close()
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / name, driver=driver)
    picture, expected = read(tmp_path / name), ts.read_image(tmp_path / "a.tif")
    assert_array_equal(picture.data, expected.data, strict=True)
    assert_array_equal(picture.mask, expected.mask)
    assert (picture.georeference.transform, picture.georeference.crs) == (NORTH_UP, "EPSG:32633")


def test_a_virtual_raster_joins_bands_of_two_types_and_names_a_missing_one(tmp_path, read):
    planes, text = {"UInt16": bands(1), "Float32": bands(1, "float32") / 4}, ""
    for number, (kind, plane) in enumerate(planes.items(), 1):
        create(tmp_path / f"{kind}.tif", plane).close()
        source = f'<SimpleSource><SourceFilename relativeToVRT="1">{kind}.tif</SourceFilename></SimpleSource>'
        text += f'<VRTRasterBand dataType="{kind}" band="{number}">{source}</VRTRasterBand>'
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="50" rasterYSize="40">{text}</VRTDataset>')
    assert_array_equal(read(tmp_path / "a.vrt").data, np.stack([*planes.values()], axis=-1)[0], strict=True)
    (tmp_path / "Float32.tif").unlink()
    with pytest.raises(ValueError, match=r"source Float32\.tif is no image file"):
        read(tmp_path / "a.vrt")


@pytest.mark.parametrize(
    ("dataset", "band", "source"),
    [
        ('subClass="VRTWarpedDataset"', "", "<SimpleSource>{}</SimpleSource>"),
        ('xmlns="other"', "", "<SimpleSource>{}</SimpleSource>"),
        ("", 'subClass="VRTRawRasterBand"', "{}"),
        ("", "", '<SimpleSource SourceFilename="a.tif"/>'),
        ("", "", '<SimpleSource>{}<OpenOptions><OOI key="ROOT_PATH">other</OOI></OpenOptions></SimpleSource>'),
    ],
)
def test_a_virtual_raster_that_could_read_unseen_sources_is_refused(tmp_path, dataset, band, source):
    create(tmp_path / "a.tif", bands(1)).close()
    source = source.format("<SourceFilename>a.tif</SourceFilename>")
    text = f'<VRTRasterBand dataType="UInt16" band="1" {band}>{source}</VRTRasterBand>'
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="50" rasterYSize="40" {dataset}>{text}</VRTDataset>')
    with pytest.raises(ValueError, match="no plain mosaic"):
        ts.read_image(tmp_path / "a.vrt")


def test_a_short_envi_file_is_not_filled_with_zeros(tmp_path):
    create(tmp_path / "a.dat", bands(2), driver="ENVI").close()
    (tmp_path / "a.dat").write_bytes(bands(2).tobytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        ts.read_image(tmp_path / "a.dat")


@pytest.mark.parametrize("driver", ["VRT", "HFA"])
def test_a_classified_map_gives_its_colours_as_an_image_and_its_classes_as_labels(tmp_path, driver):
    classes = bands(1, "uint8") % 2 * 3
    with create(tmp_path / "a.tif", classes, photometric="palette") as scene:
        scene.write_colormap(1, {0: (255, 255, 255), 3: (9, 200, 0)})
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "b", driver=driver)
    assert_array_equal(read_labels(tmp_path / "b"), classes[0])
    assert_array_equal(ts.read_image(tmp_path / "b").data, np.where(classes[0, ..., None], (9, 200, 0), 255))
    assert_array_equal(ts.read_image(tmp_path / "b").data, ts.read_image(tmp_path / "a.tif").data)
