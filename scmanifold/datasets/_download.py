"""Finding a data file on disk, or downloading it once."""

import os
from collections.abc import Callable
from pathlib import Path

import pooch

_TIMEOUT = 30  # seconds of silence from the server


def fetch(
    name: str,
    url: str,
    folder: str | os.PathLike[str] | None,
    *,
    sha256: str | None = None,
    check: Callable[[Path], object] | None = None,
) -> Path:
    """The path of a data file: in `folder`, or else in SCMANIFOLD_DATA or the cache, and downloaded if it is missing.

    `check` stands in for an unknown checksum. It raises ValueError for a bad download, which is then not kept.
    """
    home = Path(pooch.os_cache("scmanifold") if folder is None else folder).expanduser().absolute()
    places = [home]
    if folder is None and (data := os.environ.get("SCMANIFOLD_DATA")):
        places = [Path(data).expanduser(), Path(data).expanduser() / "original", home]
    for path in (place / name for place in places):
        if path.is_file():
            if sha256 and pooch.file_hash(str(path)) != sha256:
                raise ValueError(f"{path} does not have the published checksum. Delete it, and it will be downloaded.")
            return path

    def download(source: str, temporary: str, store: pooch.Pooch) -> None:
        pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT)(source, temporary, store)
        if check:
            check(Path(temporary))

    store = pooch.create(home, base_url="", registry={name: sha256}, urls={name: url})
    try:
        return Path(store.fetch(name, downloader=download))
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {name}. Download it by hand from {url} and save it, without unpacking it, as "
            f"{home / name}, or pass the folder that holds it as `folder`. The cause was: {error}"
        ) from error
