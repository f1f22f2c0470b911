"""One case's result, with its images. It lies apart from the pipeline so that Slicer's window need not import ITK."""

import html
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PrivateAttr

from merit_staging.core import migrate
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import Output, claim, recover
from merit_staging.core.records import Flag, Measurement, ModelInfo
from merit_staging.core.worker import as_refusal
from merit_staging.data.results import FORMAT_VERSION, Decision, Explanation, Provenance, ResultRecord, status_of

if TYPE_CHECKING:
    import SimpleITK as sitk

    from merit_staging.report.images import Images


class Result(ResultRecord):
    """What `stage` and `measure` return. Its fields are those of `result.json`; a notebook shows it as its report."""

    _images: "Images | None" = PrivateAttr(None)
    _folder: Path | None = PrivateAttr(None)

    @classmethod
    def of(
        cls,
        flags: Sequence[Flag],
        *,
        decision: Decision | None = None,
        explanation: Explanation | None = None,
        further_scans: Mapping[str, Explanation] | None = None,
        measurements: Mapping[str, Measurement | None] | None = None,
        model: ModelInfo | None = None,
        provenance: Provenance | None = None,
        images: "Images | None" = None,
    ) -> "Result":
        """Build a result from its parts. The status follows from the flags."""
        result = cls(
            status=status_of(flags),
            flags=list(flags),
            **dict(decision or Decision()),
            **dict(explanation or Explanation()),
            further_scans=dict(further_scans or {}),
            measurements=dict(measurements or {}),
            model=model,
            provenance=provenance or Provenance(),
        )
        result._images = images
        return result

    @classmethod
    def refused(cls, error: MeritError) -> "Result":
        return cls(status="refused", flags=[Flag(code=error.code, message=str(error), review=True)])

    @classmethod
    def parse(cls, text: str | bytes) -> "Result":
        """Read the text of a `result.json` of this or any earlier release."""
        try:
            result = cls.model_validate(migrate.result(json.loads(text)))
        except (ValueError, KeyError, TypeError) as error:
            raise _unreadable() from error
        if result.format_version > FORMAT_VERSION:
            raise _unreadable()
        return result

    @classmethod
    def load(cls, folder: PathLike) -> "Result":
        """Read a saved case's `result.json`, of this or any earlier release. Its images stay on disk.

        Args:
            folder: The case's folder, from `save`, `merit stage` or a batch.

        Example:
            `Result.load("case").probabilities`
        """
        folder = user_path(folder)
        recover(folder)
        try:
            result = cls.parse((folder / "result.json").read_bytes())
        except OSError as error:
            raise _unreadable() from error
        result._folder = folder.resolve()
        return result

    @property
    def images(self) -> "Images | None":
        """The scan, its segmentation and the overlays; None for a refused or a loaded result."""
        return self._images

    @property
    def mask(self) -> "sitk.Image | None":
        """The segmentation as a SimpleITK image on the scan's own grid: 1 liver, 2 spleen. None where there is none.

        A user's further structures follow, as far as they overlap none before them; `provenance.structures` names all.

        Example:
            `sitk.WriteImage(measure("scan.nii.gz").mask, "mask.nii.gz")`
        """
        if self._images:
            segmentation = self._images.segmentation
            return segmentation and self._images.scan.grid.to_image(segmentation.layers[0].labels)
        from merit_staging.report.folder import saved_mask

        return self._folder and saved_mask(self, self._folder)

    def named(self, name: str | None) -> "Result":
        """Return a copy with the case's name, which heads its report.

        Example:
            `measure("scan.nii.gz").named("Case 7").save("case")`
        """
        return self.model_copy(update={"case": (name or "").encode(errors="replace").decode().strip() or None})

    def row(self) -> dict[str, Any]:
        """Flatten the result into a table row, with the columns of a batch's `results.csv`.

        Example:
            `pandas.DataFrame(measure(scan).row() for scan in scans)`
        """
        from merit_staging.report.row import result_row

        return result_row(self)

    def with_prevalence(self, prevalence: Sequence[float] | Mapping[str, float] | None) -> "Result":
        """Give the answer for other class shares, without running the networks again.

        Args:
            prevalence: The shares, in the order of `classes` or by name. None gives those of calibration.

        Example:
            `result.with_prevalence([40, 30, 15, 15]).endpoints`
        """
        from merit_staging.inference.decision import at_prevalence

        result = Result(**dict(self) | dict(at_prevalence(self, self.status, prevalence)))
        result._images, result._folder = self._images, self._folder
        return result

    @memory_explained()
    def save(self, folder: PathLike) -> Path:
        """Write the case's folder in place of any result there, and return the report's path.

        A loaded result takes along its folder's images and pictures, unless another case has replaced them since.
        The DICOM exports, which name the patient, are never copied to another folder.

        Example:
            `measure("scan.nii.gz").save("case")`
        """
        from merit_staging.report.folder import CASE, REPORT

        with claim(folder, CASE) as output:
            self.save_to(output)
        return output.folder / REPORT

    def save_to(
        self, output: Output, *, dicom: bool = False, input_hash: str | None = None, inputs: Sequence[Path] = ()
    ) -> tuple["Result", MeritError | None]:
        """Save into a claimed folder. Return the result as saved, and why the DICOM exports failed, if they did."""
        from merit_staging.report.folder import keep_exports, new_case, write_case

        result, failure = self, None
        with new_case(output, self, inputs, input_hash) as draft:
            if dicom:
                from merit_staging.report.dicom.write import write_dicom

                try:
                    write_dicom(self, self._images, draft.folder)
                except MeritError as error:
                    flags = [*self.flags, Flag(code=error.code, message=str(error))]
                    result, failure = self.model_copy(update={"flags": flags}), error
            elif self._folder == output.folder.resolve():
                keep_exports(draft, self, output.folder)
            write_case(draft, result, self._images, self._folder)
        return result, failure

    def __repr__(self) -> str:
        from merit_staging.report.wording import headline

        return f"<Result: {headline(self)}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """The report, in a frame of its own so that its style does not reach the notebook."""
        from merit_staging.report.folder import report_page

        page = html.escape(report_page(self, self._images, self._folder))
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="{style}"></iframe>'


def run_into(
    out: PathLike | Output,
    work: Callable[[], Result],
    *,
    dicom: bool = False,
    inputs: Sequence[object] = (),
    name: str | None = None,
) -> tuple[Result, Output]:
    """Lock `out`, do the `work`, and save its result. If it fails, save the refusal and raise the error.

    Args:
        inputs: The scan and the mask. A refusal leaves them in place if they are files of the folder.
        name: Heads the report, also of a refusal.
    """
    from merit_staging.report.folder import CASE

    with claim(out, CASE) as output:
        try:
            with memory_explained():
                result = work().named(name)
        except Exception as error:
            paths = [user_path(each) for each in inputs if isinstance(each, str | Path)]
            with suppress(MeritError):  # on a full disk, the first cause is the one to tell
                Result.refused(as_refusal(error)).named(name).save_to(output, inputs=paths)
            raise
        result, failure = result.save_to(output, dicom=dicom)
    if failure:
        raise failure
    return result, output


def _unreadable() -> MeritError:
    cause = "The case's result.json is missing, damaged or from a newer release."
    return MeritError("result_unreadable", cause, "Update SlicerMERIT, or run the case again.")
