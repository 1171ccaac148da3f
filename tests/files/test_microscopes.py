"""ND2, LIF, CZI and MRC. The first two are laid out here byte by byte, since no library writes them."""

import gzip
import shutil
import struct
from pathlib import Path

import imagecodecs
import mrcfile
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tomato_seg as ts
from tomato_seg.files.read import scene_names

DATA = Path(__file__).parent / "data"
VALUES = np.arange(2 * 2 * 3 * 2 * 6 * 8, dtype=np.uint16).reshape(2, 2, 3, 2, 6, 8) * 7  # Scene, T, Z, C, Y, X.


def nikon_entry(name, value):
    label = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(nikon_entry(*item) for item in value.items())
        return (
            b"\x0b"
            + label
            + struct.pack("<IQ", len(value), 13 + len(label) + len(items))
            + items
            + bytes(8 * len(value))
        )
    if isinstance(value, str):
        return b"\x08" + label + f"{value}\0".encode("utf-16-le")
    code, layout = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return bytes([code]) + label + struct.pack(layout, value)


def write_nd2(path, frames, channels, experiment=None, is_calibrated=True):
    count, height, width, samples = frames.shape
    sizes = {"uiWidth": width, "uiHeight": height, "uiComp": samples, "uiWidthBytes": 2 * width * samples}
    sizes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 12, "uiSequenceCount": count}
    probe = {"m_ExcitationSpectrum": {"uiCount": 1, "pPoint": {"Point0": {"eType": 4, "dWavelength": 488.0}}}}
    planes = {
        f"a{at}": {
            "sDescription": name,
            "pFluorescentProbe": probe,
            "uiCompCount": samples // len(channels),
        }
        for at, name in enumerate(channels)
    }
    notes = {"bCalibrated": is_calibrated, "dCalibration": 0.25}
    notes["sPicturePlanes"] = {"uiCount": len(channels), "sPlaneNew": planes}
    chunks = {"ImageAttributesLV!": nikon_entry("SLxImageAttributes", sizes)}
    chunks["ImageMetadataSeqLV|0!"] = nikon_entry("SLxPictureMetadata", notes)
    chunks |= {"ImageMetadataLV!": nikon_entry("SLxExperiment", experiment)} if experiment else {}
    chunks |= {f"ImageDataSeq|{at}!": bytes(8) + frame.tobytes() for at, frame in enumerate(frames)}

    def chunk(name, data, room=32):
        return struct.pack("<IIQ", 0x0ABECEDA, room, len(data)) + name.encode().ljust(room, b"\0") + data

    content, index = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += chunk(name, data, 4072)
    end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index + end))
    return path


def test_nd2_positions_are_scenes_with_axes_sizes_and_names(tmp_path, read, assert_cuts_are_refused):
    depth = {"eType": 4, "uLoopPars": {"uiCount": 3, "dZStep": 2.0, "dZHigh": 4.0}}
    points = {"uiCount": 2, "Points": {"i0": {"dPosName": "A1"}, "i1": {"dPosName": "B2"}}}
    places = {"eType": 2, "uLoopPars": points, "ppNextLevelEx": {"i0": depth}}
    period = {"uiCount": 2, "dStart": 0.0, "dPeriod": 1500.0, "dDuration": 3000.0}
    frames = VALUES.transpose(1, 0, 2, 4, 5, 3).reshape(-1, 6, 8, 2)
    path = write_nd2(
        tmp_path / "a", frames, ["DAPI", "GFP"], {"eType": 1, "uLoopPars": period, "ppNextLevelEx": {"i0": places}}
    )
    assert scene_names(path) == ["A1", "B2"]
    picture = read(path, scene="B2")
    assert_array_equal(picture.data, np.moveaxis(VALUES[1], 2, -1))
    assert (picture.spacing, picture.unit, picture.frame_interval) == ((2, 0.25, 0.25), "µm", 1.5)
    assert picture.channel_names == ("DAPI", "GFP")
    assert_cuts_are_refused(path)


def test_nd2_colours_are_stored_backwards(tmp_path, read):
    picture = read(write_nd2(tmp_path / "a", np.full((1, 6, 8, 3), (1, 2, 3), np.uint16), ["RGB"], is_calibrated=False))
    assert picture.data[0, 0].tolist() == [3, 2, 1]
    assert (picture.color_space, picture.value_range, picture.spacing) == ("rgb", (0, 4095), None)


def write_lif(path, images):
    """Each image is a name, its axes, the step along each, and an array."""
    elements, blocks = "", b""
    for number, (name, axes, steps, array) in enumerate(images):
        array = np.ascontiguousarray(array)
        strides, sizes = dict(zip(axes, array.strides, strict=True)), dict(zip(axes, array.shape, strict=True))
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
            f'Max="1" Unit="" LUTName="{color}" IsLUTInverted="0" BytesInc="{at * strides.get("C", 0)}" BitInc="0"/>'
            for at, color in enumerate(["Blue", "Green"][: sizes.get("C", 1)])
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{" XYZTλ    M".index(axis)}" NumberOfElements="{sizes[axis]}" Origin="5e-7" '
            f'Length="{step * (sizes[axis] - 1)}" Unit="m" BitInc="0" BytesInc="{strides[axis]}"/>'
            for axis, step in zip(axes.replace("C", ""), steps, strict=True)
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>'
            f'{dimensions}</Dimensions></ImageDescription></Image></Data><Memory Size="{array.nbytes}" '
            f'MemoryBlockID="B{number}"/></Element>'
        )
        label = f"B{number}".encode("utf-16-le")
        blocks += struct.pack("<IIBQBI", 0x70, 14 + len(label), 0x2A, array.nbytes, 0x2A, 2) + label + array.tobytes()
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="a"><Children>{elements}</Children></Element>'
    text = f"{xml}</LMSDataContainerHeader>".encode("utf-16-le")
    path.write_bytes(struct.pack("<IIBI", 0x70, len(text) + 5, 0x2A, len(text) // 2) + text + blocks)
    return path


def test_lif_series_and_tiles_are_scenes(tmp_path, read, assert_cuts_are_refused):
    images = [
        ("tiles", "MTZCYX", (1, 1.5, 2e-6, 0.25e-6, 0.25e-6), VALUES),
        ("side", "ZX", (2e-6, 0.25e-6), VALUES[0, 0, 0, 0]),
        ("sweep", "λYX", (10e-9, 1e-6, 1e-6), VALUES[0, 0, :, 0]),
    ]
    path = write_lif(tmp_path / "a", images)
    assert scene_names(path) == ["tiles M0", "tiles M1", "side", "sweep"]
    tile, side, sweep = (read(path, scene=scene) for scene in (1, 2, 3))
    assert_array_equal(tile.data, np.moveaxis(VALUES[1], 2, -1))
    assert (*tile.spacing, tile.frame_interval) == pytest.approx((2, 0.25, 0.25, 1.5))
    assert (tile.unit, tile.channel_names) == ("µm", ("Blue", "Green"))
    assert (side.shape, side.spacing) == ((6, 8), pytest.approx((2, 0.25)))
    assert (sweep.data.shape, sweep.channel_names) == ((6, 8, 3), ("500 nm", "510 nm", "520 nm"))
    assert_cuts_are_refused(path, (0.05, 0.5, 0.8))


@pytest.mark.parametrize("name", ["plain.czi", "zstd.czi"])
def test_czi_scenes_have_axes_sizes_and_names(tmp_path, read, assert_cuts_are_refused, name):
    assert len(scene_names(DATA / name)) == 2
    for scene in range(2):
        picture = read(DATA / name, scene=scene)
        assert_array_equal(picture.data, np.moveaxis(VALUES[scene], 2, -1), strict=True)
    assert (picture.spacing, picture.unit, picture.channel_names) == ((2, 0.25, 0.25), "µm", ("DAPI", "GFP"))
    assert_cuts_are_refused(Path(shutil.copy(DATA / name, tmp_path)), (0.05, 0.5, 0.9))


def test_a_czi_mosaic_is_joined_and_masked_between_its_tiles(read):
    tile, expected = np.arange(6 * 8 * 3).reshape(6, 8, 3), np.full((8, 14, 3), -1)
    expected[:6, :8], expected[2:, 6:] = tile, tile + 100
    picture = read(DATA / "mosaic.czi")
    assert_array_equal(picture.data, expected.clip(min=0))
    assert_array_equal(picture.mask, expected[..., 0] >= 0)
    assert picture.color_space == "rgb"


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("dtype", ["int8", ">i2", "float16", "float32"])
def test_an_mrc_volume_has_its_voxel_size(tmp_path, read, assert_cuts_are_refused, dtype, compression):
    volume = (VALUES.reshape(-1, 6, 8) % 200 - 100.0).astype(dtype)
    with mrcfile.new(tmp_path / "a", volume, compression) as file:
        file.voxel_size = (1.1, 2.2, 3.3)
        file.set_extended_header(np.zeros(24, "V1"))
    picture = read(tmp_path / "a")
    assert_array_equal(picture.data, volume)
    assert (picture.spacing, picture.unit, picture.is_series) == (pytest.approx((3.3, 2.2, 1.1)), "Å", False)
    assert_cuts_are_refused(tmp_path / "a")


def test_an_mrc_stack_of_images_is_a_series_and_imods_bytes_are_unsigned(tmp_path):
    with mrcfile.new(tmp_path / "a", np.full((3, 6, 8), -56, np.int8)) as file:
        file.set_image_stack()
    content = bytearray((tmp_path / "a").read_bytes())
    content[152:156] = b"IMOD"
    (tmp_path / "a").write_bytes(content)
    picture = ts.read_image(tmp_path / "a")
    assert (picture.is_series, picture.data.min(), picture.spacing) == (True, 200, None)


@pytest.mark.parametrize(("start", "dtype"), [(212, "<u2"), (212, ">u2"), (208, "<u2")])
def test_an_mrc_file_needs_no_stamp_of_its_byte_order_or_format(tmp_path, start, dtype):
    mrcfile.write(tmp_path / "a.rec", VALUES[0, 0, :, 0].astype(dtype))
    with (tmp_path / "a.rec").open("r+b") as file:
        file.seek(start)
        file.write(bytes(216 - start))
    assert_array_equal(ts.read_image(tmp_path / "a.rec").data, VALUES[0, 0, :, 0])


def test_an_old_nd2_file_is_not_taken_for_one_jpeg_2000_image(tmp_path, rgb):
    (tmp_path / "a.nd2").write_bytes(imagecodecs.jpeg2k_encode(rgb) + b"LABORATORY IMAGING ND BOX MAP 00" + bytes(8))
    with pytest.raises(ValueError, match=r"ND2.*export it"):
        ts.read_image(tmp_path / "a.nd2")


def test_a_wrong_bit_in_a_size_or_a_place_does_not_ask_for_gigabytes(tmp_path):
    content = bytearray((DATA / "mosaic.czi").read_bytes())
    content[content.index(b"X\0\0\0", content.index(b"ZISRAWDIRECTORY")) + 7] ^= 1
    (tmp_path / "a.czi").write_bytes(content)
    mrcfile.write(tmp_path / "a.mrc", VALUES[0, 0, 0])
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"\x08\0\x10\0" + (tmp_path / "a.mrc").read_bytes()[4:]))
    for name, cause in ("a.czi", "another place"), ("a.gz", "too short"):
        with pytest.raises(ValueError, match=cause):
            ts.read_lazily(tmp_path / name, scene=0)
