"""LFD's dataset samplers, which order samples, and region samplers, which crop them."""

from feedline.compat.lfd.sampler.dataset_sampler import (
    BaseDatasetSampler,
    COCORandomDatasetSampler,
    RandomDatasetSampler,
    RandomWithNegDatasetSampler,
)
from feedline.compat.lfd.sampler.region_sampler import (
    BaseRegionSampler,
    IdleRegionSampler,
    RandomBBoxCropRegionSampler,
    RandomBBoxCropWithRangeSelectionRegionSampler,
    TypicalCOCOTrainingRegionSampler,
    crop_from_image,
)

__all__ = [
    "BaseDatasetSampler",
    "BaseRegionSampler",
    "COCORandomDatasetSampler",
    "IdleRegionSampler",
    "RandomBBoxCropRegionSampler",
    "RandomBBoxCropWithRangeSelectionRegionSampler",
    "RandomDatasetSampler",
    "RandomWithNegDatasetSampler",
    "TypicalCOCOTrainingRegionSampler",
    "crop_from_image",
]
