"""Run the tutorials, and leave the executed copies in build/tutorials.

Velten's files are simulated unless they are in the folder named by SCMANIFOLD_DATA.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from velten_stand_in import write_stand_in

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "tutorials"
# A warning starts with the file and line that raised it.
WARNING_SOURCE = re.compile(r"^\S.*?:\d+: (\w*Warning: .*\n)(?:  .*\n)?", re.MULTILINE)
NO_WIDGETS = re.compile(r"TqdmWarning: IProgress not found.*\n")  # from importing scanpy without ipywidgets


def uses_velten(path):
    return "velten" in path.name


def data_folder(path, scratch):
    """What SCMANIFOLD_DATA is to be for this notebook."""
    data = os.environ.get("SCMANIFOLD_DATA")
    data = data and Path(data).expanduser().resolve()
    if not uses_velten(path) or (data and any(data.glob("**/GSE75478_*_I1.csv.gz"))):
        return data
    if not (scratch / "stand-in").exists():
        write_stand_in(scratch / "stand-in")
    return scratch / "stand-in"


def execute(path, scratch):
    """Files that the notebook writes go to `scratch`."""
    environment = {
        name: value for name, value in os.environ.items() if name not in ("MPLBACKEND", "SCMANIFOLD_DATA")
    } | {"TQDM_DISABLE": "1"}
    if data := data_folder(path, scratch):
        environment["SCMANIFOLD_DATA"] = str(data)
    notebook = nbformat.read(path, as_version=4)
    metadata = notebook.metadata.copy()
    client = NotebookClient(notebook, timeout=1200, record_timing=False, coalesce_streams=True)
    client.km = client.create_kernel_manager()
    if os.name == "posix":
        client.km.transport, client.km.ip = "ipc", str(scratch / "kernel")  # opens no port
    client.km.kernel_spec.argv[0] = sys.executable  # whichever kernel the user has installed as python3
    client.execute(cwd=str(scratch), env=environment, cleanup_kc=True)
    notebook.metadata = metadata
    for output in outputs(notebook):
        if output.get("name") == "stderr":
            output.text = NO_WIDGETS.sub("", WARNING_SOURCE.sub(r"\1", output.text))
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("text") != ""]
    return notebook


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def require_publishable(notebook, name):
    places = filter(None, [HERE.parent, sys.prefix, Path.home(), tempfile.gettempdir(), os.getenv("SCMANIFOLD_DATA")])
    text = "".join(
        output.get("text", "") + output.get("data", {}).get("text/plain", "") for output in outputs(notebook)
    )
    if shown := [str(place) for place in places if f"{place}{os.sep}" in text]:
        raise SystemExit(f"{name} was not saved, because its outputs show {shown[0]}. See the copy in {BUILD}.")
    if "SIMULATED" in text:
        raise SystemExit(f"{name} was not saved: its text describes real files, which SCMANIFOLD_DATA does not hold.")


def main():
    notebooks = {path.name.split("_")[0]: path for path in sorted(HERE.glob("[0-9]*.ipynb"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help=f"some of {', '.join(notebooks)}; by default all")
    parser.add_argument("--save", action="store_true", help="also rewrite all but the Velten tutorials, with outputs")
    options = parser.parse_args()
    if unknown := [number for number in options.numbers if number not in notebooks]:
        parser.error(f"there is no tutorial {unknown[0]}")

    BUILD.mkdir(parents=True, exist_ok=True)
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in map(notebooks.get, options.numbers or notebooks):
            start = time.perf_counter()
            try:
                notebook = execute(path, Path(scratch))
            except CellExecutionError as error:
                print(f"{path.name} failed.\n{error}", file=sys.stderr)
                failed.append(path.name)
                continue
            nbformat.write(notebook, BUILD / path.name)
            if options.save and not uses_velten(path):
                require_publishable(notebook, path.name)
                nbformat.write(notebook, path)
            print(f"{path.name} ran in {time.perf_counter() - start:.0f} s", flush=True)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
