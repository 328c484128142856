"""LFD's pipelines, and its operators for albumentations' `Compose`. None needs albumentations."""

from feedline.compat.lfd.augmentation.augmentation_pipeline import (
    bbox_param,
    caffe_imagenet_normalize,
    simple_normalize,
    simple_widerface_train_pipeline,
    simple_widerface_val_pipeline,
    standard_normalize,
    typical_coco_train_pipeline,
    typical_coco_val_pipeline,
)
from feedline.compat.lfd.augmentation.augmentation_pipeline import train_pipeline as train_pipeline
from feedline.compat.lfd.augmentation.augmentation_pipeline import val_pipeline as val_pipeline
from feedline.compat.lfd.augmentation.new_augmentations import BGR2RGB

# Without TT100K's two, because a star import would replace users' own pipelines of those names.
__all__ = [
    "BGR2RGB",
    "bbox_param",
    "caffe_imagenet_normalize",
    "simple_normalize",
    "simple_widerface_train_pipeline",
    "simple_widerface_val_pipeline",
    "standard_normalize",
    "typical_coco_train_pipeline",
    "typical_coco_val_pipeline",
]
