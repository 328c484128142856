"""OBJ, as the registry loads it."""

from feedline.formats.base import Format
from feedline.formats.obj.read import MeshFiles

OBJ = Format("obj", MeshFiles)
