"""Each format's name and suffix. The command line reads this, so it imports no NumPy."""

from pathlib import Path

from tubelet.core.errors import TubeletError, build_unknown_name_error

# Each is a module of `formats` with `read(path)` and `write(tracks, path)`.
FORMAT_MODULES = {
    "csv": "csv_table",
    "parquet": "parquet",
    "mot": "mot",
    "cvat": "cvat",
    "coco": "coco",
    "yolo": "yolo",
    "label-studio": "label_studio",
    "vid": "vid",
    "kitti": "kitti",
    "otb": "otb",
    "davis": "davis",
}
FORMAT_SUFFIXES = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".txt": "mot",
    ".xml": "cvat",
    ".json": "coco",
}
DIRECTORY_FORMATS = ("yolo", "vid", "davis")
MASK_FORMATS = ("parquet", "coco", "cvat", "yolo", "davis")
IGNORED_REGION = "ignored region"  # the class of ground-truth boxes that mark unlabelled areas
# Evaluation protocols, which are selected by the ground truth's layout.
EVALUATION_RULES = {
    "clips": "each labelled class, at IoU 0.5",
    "mot": "MOTChallenge: the first class, less boxes on distractors",
    "mot20": "MOT20: the first class, less boxes on distractors",
    "kitti": "KITTI: less boxes on distractors, small ones and those in unlabelled regions",
    "vid": "ImageNet VID: small boxes need less overlap for mAP",
    "otb": "OTB: one object, in one pass",
    "davis": "DAVIS: masks of all classes together, each true track matched to one result",
}


def validate_format_name(name: str) -> str:
    if not isinstance(name, str):
        raise TubeletError(f"format must be a str, not {type(name).__name__}")
    name = name.lower()
    if name not in FORMAT_MODULES:
        raise build_unknown_name_error("format", name, FORMAT_MODULES)
    return name


def resolve_output_format(path: Path, name: str | None, flag: str | None = "--to") -> str:
    """The format `name`, else that of the suffix. `flag` is the option that gives `name`."""
    return validate_format_name(name) if name else _get_suffix_format(path, flag)


def detect_input_format(path: Path, name: str | None) -> str:
    if name:
        return validate_format_name(name)
    if path.is_dir():
        if (path / "data.yaml").exists():
            return "yolo"
        if is_vid_directory(path):
            return "vid"
        if is_davis_directory(path):
            return "davis"
        raise TubeletError(
            f"{path}: a directory with no gt.txt, data.yaml, XML files or PNG masks: name a file"
        )
    suffix = path.suffix.lower()
    if suffix == ".txt" and path.name.startswith("groundtruth"):
        return "otb"
    if suffix == ".json":
        with path.open("rb") as file:
            start = file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n")
        return "label-studio" if start.startswith(b"[") else "coco"
    if suffix == ".zip":
        return _detect_zip_format(path)
    return {".tsv": "csv", ".yaml": "yolo"}.get(suffix) or _get_suffix_format(path, "--from")


def list_zip_members(path: Path) -> list[str]:
    """Member names, without the `._` metadata files that macOS adds."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return [name for name in archive.namelist() if not Path(name).name.startswith("._")]
    except zipfile.BadZipFile as error:
        raise TubeletError(f"{path}: cannot be unzipped: {error}") from error


def _detect_zip_format(path: Path) -> str:
    names = list_zip_members(path)
    for ending, format in (("gt.txt", "mot"), (".xml", "cvat"), (".json", "coco")):
        if any(name.endswith(ending) for name in names):
            return format
    raise TubeletError(f"{path}: holds no CVAT XML, COCO JSON or MOTChallenge gt/gt.txt")


def is_vid_directory(path: Path) -> bool:
    return any(file.stem.isdecimal() for file in path.glob("[0-9]?????*.xml"))


def is_davis_directory(path: Path) -> bool:
    """Whether `path` has a palette or gray PNG that is named like 00000.png."""
    if not (file := next(path.glob("[0-9]" * 5 + ".png"), None)):
        return False
    with file.open("rb") as stream:
        return stream.read(26)[25:] in (b"\0", b"\3")  # the color type in the IHDR chunk


def is_dataset_directory(path: Path) -> bool:
    """Whether `path` is one set of tracks in one of `DIRECTORY_FORMATS`."""
    return (path / "data.yaml").is_file() or is_vid_directory(path) or is_davis_directory(path)


def check_mask_output(path: Path, name: str | None, has_masks: bool) -> None:
    """Refuses an output format that cannot hold requested masks, or that needs absent ones."""
    format = resolve_output_format(path, name)
    if has_masks and format not in MASK_FORMATS:
        raise TubeletError(
            f"{path}: {format} cannot hold masks: end the name in .parquet, .json or .xml, "
            f"or give --to with one of {', '.join(MASK_FORMATS)}"
        )
    if format == "davis" and not has_masks:
        raise TubeletError(
            f"{path}: davis holds only masks: give --masks, or run `tubelet segment`"
        )


def _get_suffix_format(path: Path, flag: str | None) -> str:
    if path.suffix.lower() not in FORMAT_SUFFIXES:
        alternative = f", or give {flag} with one of {', '.join(FORMAT_MODULES)}" if flag else ""
        raise TubeletError(
            f"{path}: the name gives no format: end it in {', '.join(FORMAT_SUFFIXES)}{alternative}"
        )
    return FORMAT_SUFFIXES[path.suffix.lower()]
