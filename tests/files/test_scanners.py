"""NIfTI and DICOM, and labels on their grids."""

import gzip
import itertools
from pathlib import Path

import imagecodecs
import mrcfile
import nibabel
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

import tomato_seg as ts
from tomato_seg.files.formats import files_of_image
from tomato_seg.files.masks import read_labels
from tomato_seg.files.position import keeps_position
from tomato_seg.files.read import scene_names

VOLUME = np.arange(4 * 6 * 8, dtype=np.int16).reshape(4, 6, 8) * 9 - 300
OBLIQUE = np.array([[0, -0.6, 2.4, 90], [0.5, 0, 0, -126], [0, 0.8, 1.8, -72], [0, 0, 0, 1]])


def write_nifti(path, array, affine=OBLIQUE, version=nibabel.Nifti1Image):
    image = version(array, affine)
    image.set_qform(affine + np.eye(4, k=3), 1)
    image.header.set_xyzt_units("mm", "msec")
    image.header["descrip"] = "Doe^Jane"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Doe^Jane"))
    image.to_filename(path)
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("version", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_has_its_axes_reversed_and_its_voxel_size(tmp_path, read, assert_cuts_are_refused, name, version):
    picture = read(write_nifti(tmp_path / name, np.stack([VOLUME, -VOLUME]).T, version=version))
    assert_array_equal(picture.data, [VOLUME, -VOLUME], strict=True)
    assert (picture.spacing, picture.unit, picture.frame_interval) == ((3, 1, 0.5), "mm", 0.001)
    assert_cuts_are_refused(tmp_path / name)


def test_nifti_values_are_rescaled(tmp_path, read):
    image = nibabel.Nifti1Image(VOLUME.T / 7 + 1000, OBLIQUE, dtype=np.int16)
    image.to_filename(tmp_path / "a.nii")
    assert_allclose(read(tmp_path / "a.nii").data, nibabel.load(tmp_path / "a.nii").get_fdata().T, rtol=1e-6)


def test_nifti_may_hold_colours(tmp_path, rgb):
    packed = np.ascontiguousarray(rgb.swapaxes(0, 1)).view([(name, "u1") for name in "RGB"])
    assert_array_equal(ts.read_image(write_nifti(tmp_path / "a.nii", packed)).data, rgb)


@pytest.mark.parametrize("name", ["labels.nii", "labels.nii.gz"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((8, 6, 4), None), ((8, 6, 1), None), ((8, 6, 1, 4), None), ((4, 4, 4), "ZYX"), ((8, 6, 4), "XYT")],
)
def test_labels_lie_on_the_grid_of_their_nifti_image(tmp_path, name, shape, axes):
    source = nibabel.load(write_nifti(tmp_path / "a.nii", np.arange(np.prod(shape), dtype=np.int16).reshape(shape)))
    picture = ts.read_image(tmp_path / "a.nii", axes=axes)
    ts.write_labels(tmp_path / name, picture.data, like=picture)
    labels = nibabel.load(tmp_path / name)
    assert_array_equal(labels.dataobj, source.dataobj)
    assert_allclose([labels.get_sform(), labels.get_qform()], [source.get_sform(), source.get_qform()], atol=1e-5)
    assert (labels.header["qform_code"], labels.header["sform_code"]) == (1, 2)
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "rb") as file:
        assert b"Doe" not in file.read()
    assert keeps_position(name, picture)
    assert not keeps_position("labels.tif", picture)


def test_labels_of_another_image_become_nifti_in_millimetres(tmp_path):
    ts.write_labels(tmp_path / "a.nii", abs(VOLUME), like=ts.Picture(VOLUME, spacing=(0.3, 0.2, 0.1), unit="cm"))
    assert nibabel.load(tmp_path / "a.nii").header.get_zooms() == pytest.approx((1, 2, 3))
    assert_array_equal(read_labels(tmp_path / "a.nii"), abs(VOLUME))


def test_a_nifti_mask_that_lies_elsewhere_is_refused(tmp_path):
    picture = ts.read_image(write_nifti(tmp_path / "a.nii", VOLUME.T))
    assert ts.segment(picture, mask=ts.read_mask(tmp_path / "a.nii")).shape == VOLUME.shape
    with pytest.raises(ValueError, match="another grid"):
        ts.segment(picture, mask=ts.read_mask(write_nifti(tmp_path / "b.nii", VOLUME.T, OBLIQUE * [-1, 1, 1, 1])))


def dicom(values, depth=None, series=1, **elements):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
    file.PatientName, file.SeriesDescription = "Doe^Jane", "Doe"
    file.SeriesInstanceUID, file.SeriesNumber, file.PixelSpacing = f"1.2.{series}", series, [0.5, 0.25]
    file.set_pixel_data(values, "RGB" if values.shape[-1] == 3 else "MONOCHROME2", 8 * values.itemsize)
    if depth is not None:
        file.ImagePositionPatient, file.ImageOrientationPatient = [10, 20, depth], [1, 0, 0, 0, 1, 0]
    file.update(elements)
    return file


def save(path, file):
    file.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture
def series(tmp_path):
    """Neither the names nor the instance numbers follow the places, and each slice has its own slope."""
    paths = [tmp_path / name for name in ("c", "a", "d", "b")]
    for number, (path, plane) in enumerate(zip(paths, VOLUME, strict=True)):
        rescale = {"RescaleSlope": number + 0.5, "RescaleIntercept": -1024}
        save(path, dicom(plane, 2.5 * number - 4, InstanceNumber=9 - number, SliceThickness=7, **rescale))
    return sorted(paths)


def test_a_dicom_series_goes_by_place_and_is_rescaled(tmp_path, series, read):
    for picture in read(tmp_path), read(series), read(series, axes="ZYX"):
        assert_array_equal(picture.data, VOLUME * (np.arange(4) + 0.5)[:, None, None] - 1024)
        assert (picture.spacing, picture.unit) == ((2.5, 0.5, 0.25), "mm")
    assert read(series[0]).shape == (6, 8)


def test_each_series_in_a_folder_is_a_scene_and_a_set(tmp_path, series):
    other = save(tmp_path / "e", dicom(VOLUME[0], 0, series=10))
    (tmp_path / "notes.txt").write_text("no image")
    assert scene_names(tmp_path) == ["series 1", "series 10"]
    assert (files_of_image(series[2]), files_of_image(other)) == (series, [other])


def test_radiographs_of_one_series_are_no_volume(tmp_path):
    paths = [save(tmp_path / name, dicom(VOLUME[0], Modality="DX")) for name in "ab"]
    assert files_of_image(paths[0]) == paths[:1]


def test_a_missing_or_damaged_slice_is_named(tmp_path, series):
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-10])
    with pytest.raises(ValueError, match="a is truncated"):
        ts.read_image(tmp_path)
    (tmp_path / "a").unlink()
    with pytest.raises(ValueError, match=r"slice is missing.*c and d are 5 mm apart"):
        ts.read_image(tmp_path)


def test_repeated_places_are_time_points(tmp_path):
    for number, plane in enumerate(VOLUME):
        save(tmp_path / str(9 - number), dicom(plane, number % 2, InstanceNumber=number))
    picture = ts.read_image(tmp_path)
    assert_array_equal(picture.data, VOLUME.reshape(2, 2, 6, 8))
    assert picture.is_series


def test_labels_of_a_series_lie_in_the_scanner_and_name_no_patient(tmp_path, series):
    picture = ts.read_image(series)
    ts.write_labels(tmp_path / "a.nii", abs(VOLUME), like=picture)
    assert_allclose(nibabel.load(tmp_path / "a.nii").affine @ [4, 2, 3, 1], [-11, -21, 3.5, 1])
    assert b"Doe" not in (tmp_path / "a.nii").read_bytes()
    assert "Doe" not in repr(picture)


def test_an_enhanced_file_is_a_volume_and_a_cine_loop_a_series(tmp_path, read):
    def group(sequence, **elements):
        inner, outer = pydicom.Dataset(), pydicom.Dataset()
        inner.update(elements)
        setattr(outer, sequence, [inner])
        return outer

    groups = {
        "PerFrameFunctionalGroupsSequence": [
            group("PlanePositionSequence", ImagePositionPatient=[0, 0, -3 * number]) for number in range(4)
        ],
        "SharedFunctionalGroupsSequence": [group("PixelValueTransformationSequence", RescaleIntercept=-1000)],
    }
    volume = read(save(tmp_path / "a", dicom(VOLUME, **groups)))
    assert_array_equal(volume.data, VOLUME[::-1] - 1000)
    assert (volume.spacing, volume.data.dtype.kind) == ((3, 0.5, 0.25), "i")
    loop = read(save(tmp_path / "b", dicom(np.zeros((2, 6, 8, 3), np.uint8), FrameTime=40)))
    assert (loop.is_series, loop.frame_interval, loop.color_space) == (True, 0.04, "rgb")


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [(uid.JPEGLSLossless, imagecodecs.jpegls_encode), (uid.JPEGLosslessSV1, imagecodecs.ljpeg_encode)],
)
def test_lossless_jpeg_keeps_the_sign_and_padding_is_masked(tmp_path, syntax, encode):
    file = dicom(VOLUME[0], 0, BitsStored=12, RescaleIntercept=-24)
    file.add_new("PixelPaddingValue", "SS", -300)
    file.PixelData = pydicom.encaps.encapsulate([bytes(encode((VOLUME[0] & 0xFFF).astype(np.uint16)))])
    file.file_meta.TransferSyntaxUID, file.preamble = syntax, b"II*\0" + bytes(124)
    picture = ts.read_image(save(tmp_path / "a", file))
    assert_array_equal(picture.data, VOLUME[0] - 24)
    assert_array_equal(picture.mask, VOLUME[0] != -300)


@pytest.mark.parametrize(
    ("start", "content"),
    [
        (123, b"\xff"),  # Codes of no unit.
        (112, np.array([1, np.nan], "<f4").tobytes()),  # A slope without an intercept.
        (256, np.array([0.7072, 0.7072, 0], "<f4").tobytes()),  # A half turn, rounded up.
        (40, b"\7\0"),  # Seven axes, of which four have length 1.
    ],
)
def test_a_careless_nifti_header_is_read(tmp_path, start, content):
    with write_nifti(tmp_path / "a.nii", VOLUME.T).open("r+b") as file:
        file.seek(start)
        file.write(content)
    picture = ts.read_image(tmp_path / "a.nii")
    assert_array_equal(picture.data, VOLUME)
    assert picture.spacing == (3, 1, 0.5)


def test_labels_that_nibabel_scaled_to_16_bits_are_whole_again(tmp_path):
    labels = np.arange(192).reshape(4, 6, 8)
    nibabel.Nifti1Image(labels.T.astype(float), OBLIQUE, dtype=np.int16).to_filename(tmp_path / "a.nii")
    assert (ts.read_image(tmp_path / "a.nii").data % 1).any()
    assert_array_equal(read_labels(tmp_path / "a.nii"), labels)


@pytest.mark.parametrize("is_implicit", [False, True])
def test_dicom_without_a_preamble_is_read(tmp_path, is_implicit):
    file = dicom(VOLUME[0], 0)
    del file.file_meta
    file.save_as(tmp_path / "a", implicit_vr=is_implicit, little_endian=True)
    assert_array_equal(ts.read_image(tmp_path).data, VOLUME[0])


def test_a_slope_of_0_and_a_single_pixel_size_are_read_as_meant(tmp_path):
    picture = ts.read_image(save(tmp_path / "a", dicom(VOLUME[0], 0, RescaleSlope=0, PixelSpacing=[0.5])))
    assert_array_equal(picture.data, VOLUME[0])
    assert picture.spacing == (0.5, 0.5)


def test_a_disc_with_rounded_places_and_a_second_copy_of_a_slice_is_one_volume(tmp_path):
    (folder := tmp_path / "study" / "series").mkdir(parents=True)
    for plane, depth in zip(VOLUME, (0, 0.6, 1.3, 1.9), strict=True):
        save(folder / str(depth), dicom(plane, depth))
    (folder / "copy").write_bytes((folder / "0.6").read_bytes())
    index = pydicom.Dataset()
    index.SOPClassUID, index.SOPInstanceUID = uid.MediaStorageDirectoryStorage, uid.generate_uid()
    index.save_as(tmp_path / "DICOMDIR", implicit_vr=True, enforce_file_format=True)
    for path in tmp_path, tmp_path / "DICOMDIR":
        assert_array_equal(ts.read_image(path).data, VOLUME)


def test_finding_the_series_of_all_files_looks_at_the_folder_once(tmp_path, monkeypatch):
    paths, seen = [save(tmp_path / name, dicom(VOLUME[0], series=ord(name))) for name in "abcd"], []
    monkeypatch.setattr("tomato_seg.files.formats.dicom.is_dicom", lambda path: seen.append(path) or True)
    assert [files_of_image(path) for path in paths] == [[path] for path in paths]
    assert sorted(seen) == paths


def test_the_frames_of_a_compressed_file_are_read_together_or_alone(tmp_path, read):
    file = dicom(VOLUME, FrameTime=40)
    file.compress(uid.RLELossless)
    assert_array_equal(read(save(tmp_path / "a", file)).data, VOLUME)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, -1, 1), (-1, 1, -1)])
@pytest.mark.parametrize("slices", [1, 4])
def test_labels_and_masks_in_another_order_of_voxels_meet_their_image(order, signs, slices):
    ids = np.arange(6 * 5 * slices, dtype=np.int16).reshape(6, 5, slices)
    image = nibabel.Nifti1Image(ids, OBLIQUE)
    nibabel.save(image, "image.nii")
    nibabel.save(image.as_reoriented(np.transpose([order, signs])), "labels.nii")
    picture = ts.read_image("image.nii")
    assert_array_equal(ts.read_labels("labels.nii", like=picture), picture.data)
    table = ts.region_table(ts.read_labels("labels.nii"), picture)
    assert_array_equal(table["mean_0"], table["label"])
    assert_array_equal(picture.layout(mask=ts.read_mask("labels.nii"))["mask"], picture.data > 0)
    ts.write_labels("again.nii", ts.read_labels("labels.nii"), like=picture)
    assert_array_equal(nibabel.load("again.nii").dataobj, ids)


@pytest.mark.parametrize("kind", [nibabel.AnalyzeImage, nibabel.Spm99AnalyzeImage, nibabel.Nifti1Pair])
@pytest.mark.parametrize("order", "<>")
def test_either_file_of_a_pair_opens_it(tmp_path, read, kind, order):
    header = kind.header_class(endianness=order)
    header.set_data_dtype(VOLUME.dtype)
    kind(VOLUME.T, np.diag([1, 2, 3, 1]), header).to_filename("a.img")
    for name in ("a.img", "a.hdr"):
        picture = read(tmp_path / name)
        assert_array_equal(picture.data, VOLUME, strict=True)
        assert (picture.spacing, bool(picture.scanner_grid)) == ((3, 2, 1), kind is nibabel.Nifti1Pair)
    (tmp_path / "a.img").unlink()
    with pytest.raises(ValueError, match=r"a\.img are missing"):
        ts.read_image("a.hdr")


def write_nrrd(path, values, kind, encoding="gzip", layers=""):
    lines = ["NRRD0004", "# As 3D Slicer writes it.", f"type: {kind}", f"dimension: {values.ndim}"]
    lines += ["space: left-posterior-superior", f"sizes: {' '.join(map(str, values.shape[::-1]))}"]
    lines += [
        f"space directions: {layers and 'none '}(0,0.5,0) (-2,0,0) (0,0,3)",
        f"kinds: {layers} domain domain domain",
    ]
    lines += [f"endian: {'big' if values.dtype.byteorder == '>' else 'little'}", f"encoding: {encoding}"]
    lines += ["space origin: (10,20,30)", "Segment0_Name:=type: liver", "", ""]
    path.write_bytes("\n".join(lines).encode() + (gzip.compress if encoding == "gzip" else bytes)(values.tobytes()))
    return path


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    {
        "unsigned char": "u1",
        "signed char": "i1",
        "short": ">i2",
        "unsigned short int": "u2",
        "int": "i4",
        "unsigned int": "u4",
        "uint32_t": "u4",
        "long long int": "i8",
        "float": "f4",
        "double": ">f8",
    }.items(),
)
def test_nrrd_has_its_values_and_its_place(tmp_path, read, assert_cuts_are_refused, encoding, kind, dtype):
    values = VOLUME.astype(dtype)
    picture = read(write_nrrd(tmp_path / "a.nrrd", values, kind, encoding))
    assert_array_equal(picture.data, values.astype(dtype.lstrip(">")), strict=True)
    assert (picture.spacing, picture.unit) == ((3, 2, 0.5), "mm")
    ts.write_labels("l.nii", np.ones(picture.shape, int), like=picture)
    assert_array_equal(nibabel.load("l.nii").affine[:3], [[0, 2, 0, -10], [-0.5, 0, 0, -20], [0, 0, 3, 30]])
    assert_cuts_are_refused(tmp_path / "a.nrrd", (0.05, 0.5, 0.99))


def test_nrrd_keeps_a_unit_that_is_not_ascii():
    notes = 'NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 3\nspacings: 0.5 2\nunits: "µm" "µm"\nencoding: raw\n\n'
    Path("a.nrrd").write_bytes(notes.encode() + bytes(range(6)))
    picture = ts.read_image("a.nrrd")
    assert (picture.data.tolist(), picture.spacing, picture.unit) == ([[0, 1], [2, 3], [4, 5]], (2, 0.5), "µm")


def test_the_layers_of_overlapping_segments_are_channels(tmp_path):
    layers = np.stack([VOLUME > 0, VOLUME > 9], axis=-1).astype(np.uint8)
    assert_array_equal(ts.read_image(write_nrrd(tmp_path / "a.seg.nrrd", layers, "uchar", layers="list")).data, layers)


def test_an_mrc_file_that_starts_like_analyze_is_mrc():
    mrcfile.write("a.mrc", np.ones((2, 3, 348), np.int16))
    assert ts.read_image("a.mrc").shape == (2, 3, 348)
