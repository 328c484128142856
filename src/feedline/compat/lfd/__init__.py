"""LFD's data pipeline on Feedline. Replace `lfd.data_pipeline` with `feedline.compat.lfd`."""

from feedline.compat.lfd._install import install
from feedline.compat.lfd.augmentation import (
    BGR2RGB,
    bbox_param,
    caffe_imagenet_normalize,
    simple_normalize,
    simple_widerface_train_pipeline,
    simple_widerface_val_pipeline,
    standard_normalize,
    typical_coco_train_pipeline,
    typical_coco_val_pipeline,
)
from feedline.compat.lfd.augmentation import train_pipeline as train_pipeline
from feedline.compat.lfd.augmentation import val_pipeline as val_pipeline
from feedline.compat.lfd.data_loader import DataLoader
from feedline.compat.lfd.dataset import (
    COCOParser,
    Dataset,
    Parser,
    Sample,
    TT100KParser,
    WIDERFACEParser,
    reserved_keys,
)
from feedline.compat.lfd.pack import (
    check_by_show,
    pack_coco,
    pack_mini_for_debug,
    pack_tt100k,
    pack_widerface,
)
from feedline.compat.lfd.sampler import (
    BaseDatasetSampler,
    BaseRegionSampler,
    COCORandomDatasetSampler,
    IdleRegionSampler,
    RandomBBoxCropRegionSampler,
    RandomBBoxCropWithRangeSelectionRegionSampler,
    RandomDatasetSampler,
    RandomWithNegDatasetSampler,
    TypicalCOCOTrainingRegionSampler,
    crop_from_image,
)

__all__ = [
    "BGR2RGB",
    "BaseDatasetSampler",
    "BaseRegionSampler",
    "COCOParser",
    "COCORandomDatasetSampler",
    "DataLoader",
    "Dataset",
    "IdleRegionSampler",
    "Parser",
    "RandomBBoxCropRegionSampler",
    "RandomBBoxCropWithRangeSelectionRegionSampler",
    "RandomDatasetSampler",
    "RandomWithNegDatasetSampler",
    "Sample",
    "TT100KParser",
    "TypicalCOCOTrainingRegionSampler",
    "WIDERFACEParser",
    "bbox_param",
    "caffe_imagenet_normalize",
    "check_by_show",
    "crop_from_image",
    "install",
    "pack_coco",
    "pack_mini_for_debug",
    "pack_tt100k",
    "pack_widerface",
    "reserved_keys",
    "simple_normalize",
    "simple_widerface_train_pipeline",
    "simple_widerface_val_pipeline",
    "standard_normalize",
    "typical_coco_train_pipeline",
    "typical_coco_val_pipeline",
]
