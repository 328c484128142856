"""`obj`: one Wavefront mesh for each sample, loose or in ShapeNet's layout."""

from collections.abc import Set

from feedline.formats.signature import Signature, magic
from feedline.stores.place import Place

_FIRST_VERTEX = (
    rb"(\xef\xbb\xbf)?(\s|#[^\r\n]*[\r\n]|(mtllib|usemtl|[ogs]) [^\r\n]*[\r\n])*+"
    rb"v([ \t]+[-+.0-9eE]+){3}\s"
)


def _images_are_textures(place: Place, found: Set[str]) -> bool:
    return found == {"obj", "images"} and any(
        name.lower().endswith((".mtl", "/model_normalized.obj")) for name in place.files.names
    )


SIGNATURE = Signature("obj", (".obj",), magic(_FIRST_VERTEX), fallback=_images_are_textures)
