"""Stand-ins for the classes of `dsi_bench.datasets`, for users without DSI-Bench's checkout."""

from __future__ import annotations

from pathlib import Path
from typing import Any


class DatasetNotAvailableError(Exception):
    """What `check_data` raises where data is missing."""


class ReturnTypeNotSupportedError(Exception):
    """What `set_return_type` raises for a type that the data set lacks."""


class Base:
    """A subclass writes `check_data`, which the constructor calls, `__len__` and `__getitem__`."""

    len: int | None = None
    device = "cpu"
    return_type = "python"

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.check_data()

    def check_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no check_data")

    def get_collate_fn(self) -> Any:
        return None

    def get_tf_output_signature(self) -> Any:
        """None leaves the signature to Feedline, which knows it from the samples."""
        return None

    def get_tf_pad_types(self) -> Any:
        return None

    def get_available_devices(self) -> list[str]:
        return ["cpu", "gpu"]

    def get_available_return_types(self) -> list[str]:
        return ["python", "pytorch", "tensorflow"]

    def set_device(self, device: str) -> None:
        self.device = device

    def set_return_type(self, return_type: str) -> None:
        if return_type not in self.get_available_return_types():
            raise ReturnTypeNotSupportedError(return_type)
        self.return_type = return_type


class KeyedBase(Base):
    def __init__(self, path: Path | str, key: list[str] | str | None = None) -> None:
        self.key = [key] if isinstance(key, str) else list(key or ())
        super().__init__(path)


class FileBase(KeyedBase):
    def __init__(self, path: Path | str, filename: str, key: list[str] | str) -> None:
        self.filename = filename
        super().__init__(path, key)


class AmountBase(Base):
    def __init__(self, path: Path | str, amount: int = 0) -> None:
        self.amount = amount
        super().__init__(path)


BASES = {
    **dict.fromkeys(("test", "oadat", "icon"), FileBase),
    "imagenet": AmountBase,
    "shapenet": KeyedBase,
}
"""`DataSourceBase` for each of DSI-Bench's modules. It takes the keys of that data set's config."""
