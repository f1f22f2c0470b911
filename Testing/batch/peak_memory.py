"""Peak memory of `merit batch` for 30 and 300 tiny scans with masks. In Testing/: python -m batch.peak_memory"""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from batch.cohorts import MERIT, cases_on_disk, write_table


def peaks_mb(cases):
    """The largest resident size of the command itself, and of any one of its children."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        table = write_table(folder / "cohort.csv", cases_on_disk(folder, map(str, range(cases))))
        command = [*MERIT, "batch", table, "--model", "demo", "--workers", "1", "--out", folder / "out"]
        process, parent, worker = psutil.Popen(command, stdout=subprocess.DEVNULL), 0, 0
        while process.poll() is None:
            with suppress(psutil.Error):
                parent = max(parent, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children())])
            time.sleep(0.1)
        assert process.returncode == 0
    return round(parent / 1e6), round(worker / 1e6)


if __name__ == "__main__":
    for count in (30, 300):
        print("{} cases: command {} MB, worker {} MB".format(count, *peaks_mb(count)))
