"""`obj`: one Wavefront mesh for each sample, loose or in ShapeNet's layout."""

from feedline.formats.base import Format
from feedline.formats.obj.read import MeshFiles

OBJ = Format("obj", MeshFiles)
