"""The formats that results can be written in. Nothing here needs NumPy, so that the command's help can list them."""

TIFF_SUFFIXES = (".tif", ".tiff")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
VIDEO_SUFFIXES = (".mp4", ".mov", ".avi")
LABEL_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".npy", *NIFTI_SUFFIXES)
PICTURE_SUFFIXES = (".png", *TIFF_SUFFIXES, ".jpg", ".jpeg", ".webp", ".bmp", ".npy")
TABLE_SUFFIXES = (".csv", ".txt")
ALPHA_SUFFIXES = (".png", *TIFF_SUFFIXES, ".webp", ".npy")
