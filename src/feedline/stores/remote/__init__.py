"""Object stores: s3://, gs:// and az://."""

from feedline.stores.remote.requests import traffic

__all__ = ["traffic"]
