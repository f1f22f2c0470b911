"""The public data as tissue maps, each with its real image where there is one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from merit_staging.data.scan import Scan
from merit_staging.read.scan import read_scan
from merit_staging.segment.segmenter import OnnxSegmenter
from merit_staging.segment.working_grid import WorkingGrid, normalise
from merit_training.simulate.patient import simulate_patient

from .anatomy import add_lesions, ascites, draw_trunk, swap_liver
from .tissues import ORGAN_SIGN, Tissue

T = Tissue
CT_WINDOW_HU = (-160, 240)
_DISEASED = ("atlas_hcc_masks", "tcga_lihc_masks", "cirrmri600/shapes")
_SURE_TEACHER = 0.7  # a confidence; the one CT below it has a tumour that the teacher half misses
_FOUR_ORGANS = {T.LIVER: [1], T.KIDNEY: [2, 3], T.SPLEEN: [4]}
_BTCV = {T.SPLEEN: [1], T.KIDNEY: [2, 3], T.GALLBLADDER: [4], T.GUT_WALL: [5, 12, 13], T.LIVER: [6], T.STOMACH: [7]}
_BTCV |= {T.ARTERY: [8], T.VEIN: [9, 10], T.PANCREAS: [11]}
_TOTAL = {T.SPLEEN: [1], T.KIDNEY: [2, 3], T.GALLBLADDER: [4], T.LIVER: [5], T.STOMACH: [6], T.PANCREAS: [7]}
_TOTAL |= {T.LUNG: [*range(10, 15)], T.GUT_WALL: [8, 9, 15, 18, 19], T.BOWEL: [20], T.HEART: [51], T.ARTERY: [52]}
_TOTAL |= {T.VEIN: [63, 64], T.MUSCLE: [*range(80, 90)], T.MARROW: [*range(25, 51), *range(75, 79), *range(92, 117)]}


@dataclass(frozen=True, eq=False)
class TissueMap:
    tissue: np.ndarray
    spacing: np.ndarray
    image: np.ndarray | None = None

    @cached_property
    def organ_voxels(self) -> list[np.ndarray]:
        """Some voxels of the liver, and of the spleen where it is labelled."""
        sign = ORGAN_SIGN[self.tissue[::2, ::2, ::2]]
        return [2 * np.argwhere(sign == value) for value in (1, -1) if (sign == value).any()]

    @cached_property
    def trunk(self) -> np.ndarray:
        """The first and last corner of the box that holds nearly all of the body."""
        body = 3 * np.argwhere(self.tissue[::3, ::3, ::3])
        return np.percentile(body, [1.5, 98.5], axis=0)

    @cached_property
    def means(self) -> np.ndarray:
        assert self.image is not None
        sums, counts = (np.bincount(self.tissue.ravel(), weights, 256) for weights in (self.image.ravel(), None))
        return (sums / np.maximum(counts, 1)).astype(np.float32)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    scan = Scan.of(sitk.ReadImage(path))
    return scan.voxels, np.array(scan.spacing_mm)


def _tissues(path: Path, meaning: dict[Tissue, list[int]]) -> tuple[np.ndarray, np.ndarray]:
    labels, spacing = _read(path)
    table = np.zeros(256, np.uint8)
    for tissue, values in meaning.items():
        table[values] = tissue
    return table[labels.astype(np.uint8)], spacing


def _body(tissue: np.ndarray) -> np.ndarray:
    filled = np.stack([ndimage.binary_fill_holes(part) for part in tissue])
    return ndimage.binary_opening(filled, np.ones((1, 5, 5)))


def real_source(rng: np.random.Generator, image: np.ndarray, tissue: np.ndarray, spacing: np.ndarray) -> TissueMap:
    """An MR image with its organs; the rest of the body counts as muscle."""
    image = normalise(image)
    tissue = np.where((tissue == T.AIR) & _body(image > 0.06), T.MUSCLE, tissue).astype(np.uint8)
    add_lesions(rng, tissue, spacing)
    return TissueMap(tissue, spacing, image)


def chaos_t2(rng: np.random.Generator, data: Path, subject: str) -> TissueMap:
    folder = data / "chaos_mr" / "t2spir" / subject
    tissue, spacing = _tissues(folder / "labels.nii.gz", _FOUR_ORGANS)
    return real_source(rng, _read(folder / "image.nii.gz")[0], tissue, spacing)


def chaos_t1(rng: np.random.Generator, data: Path, subject: str) -> TissueMap:
    """Its spleen is not labelled, which `patches` allows for."""
    folder = data / "chaos_mr" / "t1_estimated_spacing" / subject
    liver, spacing = _read(folder / "liver.nii.gz")
    return real_source(rng, _read(folder / "in_phase.nii.gz")[0], (liver > 0).astype(np.uint8), spacing)


def _ct_source(rng: np.random.Generator, hounsfield: np.ndarray, organs: np.ndarray, spacing: np.ndarray) -> TissueMap:
    """Hounsfield units tell fat, soft tissue and bone apart, so a CT can be repainted as any MR contrast."""
    kinds = np.array([T.LUNG, T.FAT, T.MUSCLE, T.GUT_WALL, T.MARROW], np.uint8)
    tissue = kinds[np.digitize(hounsfield, [-123, -25, 75, 165])]
    tissue[(tissue == T.LUNG) & ~ndimage.binary_opening(tissue == T.LUNG, np.ones((1, 3, 3)))] = T.FAT
    tissue[~_body(tissue != T.LUNG)] = T.AIR
    tissue = np.where(organs > 0, organs, tissue)
    add_lesions(rng, tissue, spacing)
    return TissueMap(tissue, spacing, normalise(hounsfield.clip(*CT_WINDOW_HU)))


def ct_sources(rng: np.random.Generator, data: Path) -> list[TissueMap]:
    sources: list[TissueMap] = []
    folders = [(folder, _FOUR_ORGANS) for folder in sorted((data / "btcv_ct").glob("[0-9]*"))]
    for folder, meaning in [*folders, (data / "totalseg_ct" / "example", _TOTAL)]:
        hounsfield = _read(folder / "image.nii.gz")[0] * 400 / 255 - 160
        sources.append(_ct_source(rng, hounsfield, *_tissues(folder / "labels.nii.gz", meaning)))
    return sources


def model_labelled_sources(rng: np.random.Generator, data: Path, teacher: OnnxSegmenter) -> list[TissueMap]:
    """The unlabelled CTs of cancer patients, where `teacher` is sure of the liver. Its labels are the tissues' too."""
    sources = []
    for scan in map(read_scan, sorted((data / "hcc_tace_ct").glob("*.nii.gz"))):
        found = teacher.segment(scan)
        if found.confidence["liver"] > _SURE_TEACHER:
            sources.append(_ct_source(rng, scan.voxels, found.labels, np.array(scan.spacing_mm)))
    return sources


def drawn_sources(rng: np.random.Generator, data: Path) -> list[TissueMap]:
    """A trunk drawn around each label map, and one around each diseased liver in a label map's place."""

    def drawn(folder: Path, liver: Path | None = None) -> TissueMap:
        btcv = folder.parent.name == "btcv_labels"
        organs, spacing = _tissues(folder / "labels.nii.gz", _BTCV if btcv else _TOTAL)
        regions = _read(folder / "supervoxels.nii.gz")[0].astype(np.uint8) if btcv else np.zeros_like(organs)
        organs, regions = (np.pad(part, ((0, 0), (8, 8), (24, 24))) for part in (organs, regions))
        if liver:
            swap_liver(organs, spacing, *_read(liver))
        return TissueMap(draw_trunk(rng, organs, regions, spacing), spacing)

    hosts = sorted((data / "btcv_labels").glob("[0-9]*"))
    livers = [path for folder in _DISEASED for path in sorted((data / folder).glob("*.nii.gz"))]
    own = [drawn(folder) for folder in [*hosts, *sorted((data / "totalseg_ct").glob("*_only"))]]
    return own + list(map(drawn, cycle(hosts), livers))


def with_ascites(rng: np.random.Generator, source: TissueMap) -> TissueMap:
    """Fluid takes the place of what lay round the organs of a real scan, but for the kidneys and the air."""
    wet = ascites(rng, source.tissue, source.spacing) & ~np.isin(source.tissue, [T.AIR, T.LUNG, T.KIDNEY])
    return replace(source, tissue=np.where(wet, np.uint8(T.FLUID), source.tissue))


def without_spleen(source: TissueMap) -> TissueMap:
    """After a splenectomy, fat takes its place."""
    return TissueMap(np.where(source.tissue == T.SPLEEN, np.uint8(T.FAT), source.tissue), source.spacing)


def phantom(rng: np.random.Generator) -> TissueMap:
    """A ball, bottle or box, with or without an insert: as large and as even as a liver, but with no body around it."""
    half_mm = rng.uniform(50, 125) * rng.uniform(0.75, 1.25, 3)
    z, y, x = np.abs(np.indices((80, 80, 80)) - 39.5) * 4 / half_mm.reshape(3, 1, 1, 1)
    radius = (np.sqrt(z**2 + y**2 + x**2), np.maximum(z, np.hypot(y, x)), np.max([z, y, x], axis=0))[rng.integers(3)]
    tissue = np.select([radius < rng.uniform(-0.8, 0.8), radius < 1], [T.BOWEL, T.PANCREAS])
    return TissueMap(tissue.astype(np.uint8), np.full(3, 4.0))


def simulated_sources() -> list[TissueMap]:
    """Patients of `merit simulate`, from a seed that no cohort in the docs uses."""
    sources: list[TissueMap] = []
    for index in range(32):
        patient = simulate_patient(7_000_003, index, corruption=(None, None, "mass", "artefact")[index % 4])
        grid = WorkingGrid.of(patient.scan, (3.0, 2.2, 2.2))
        image = grid.image(patient.scan.voxels)
        liver, spleen = (grid.shares(patient.labels == label) > 0.5 for label in (1, 2))
        tissue = np.select([liver, spleen, image > 0.1], [T.LIVER, T.SPLEEN, T.MUSCLE]).astype(np.uint8)
        sources.append(TissueMap(tissue, np.multiply(patient.scan.spacing_mm, grid.native_shape) / grid.shape, image))
    return sources
