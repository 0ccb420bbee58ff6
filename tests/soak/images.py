"""The images that the node has acknowledged, and what each must hold."""

import hashlib
import itertools
import tempfile
from dataclasses import dataclass

from libdsec import DSecError
from support import BUSYBOX
from tars import member, tar_of

from .referee import expect_kept

_MOST_UNUSED = 3


def digest_of(data):
    return hashlib.md5(data).hexdigest()


@dataclass
class KnownImage:
    name: str
    digest: str
    files: dict  # Of each path, the digest.
    is_packed: bool = False
    users: int = 0


class KnownImages:
    def __init__(self, random):
        self.random = random
        self.client = None
        self.named = {}
        self.in_doubt = set()  # Names that the node may have or lack. A check removes them.
        self._serial = itertools.count()

    def __str__(self):
        return "the images"

    def pick(self):
        """Mostly the newest, which the cache is least likely to have."""
        images = list(self.named.values())
        return self.random.choice([*images, *images[-1:] * len(images), None])

    async def make(self, publish, files, is_packed=False):
        """`publish` takes a name, and gives an ImageInfo. The image is its maker's alone until `offer`."""
        self.in_doubt.add(name := f"image:{next(self._serial)}")
        return KnownImage(name, (await publish(name)).digest, files, is_packed)

    def offer(self, image):
        self.in_doubt.remove(image.name)
        self.named[image.name] = image

    def withdraw(self, image):
        self.in_doubt.add(self.named.pop(image.name).name)
        return image

    async def import_image(self, sizes):
        """A block that repeats is cheap to make and to store, and being of an odd size shows any shift."""
        contents = {f"/data/{n}": self.random.randbytes(999) * (size // 999) for n, size in enumerate(sizes)}
        with tempfile.NamedTemporaryFile() as tar:
            tar.write(tar_of(*(member(path, data) for path, data in contents.items())))
            tar.flush()
            files = {path: digest_of(data) for path, data in contents.items()}
            return await self.make(lambda name: self.client.images.import_(tar.name, name), files)

    async def remove_image(self, image):
        await self.client.images.remove(image.name)
        self.in_doubt.remove(image.name)

    def withdraw_surplus(self):
        unused = [image for image in self.named.values() if not image.users]
        return [self.withdraw(image) for image in unused[:-_MOST_UNUSED]]

    async def gc(self):
        return await self.client.images.gc()

    async def check_names(self):
        while self.in_doubt:
            try:
                await self.client.images.remove(self.in_doubt.pop())
            except DSecError as error:
                if error.code != "image_not_found":
                    raise
        listed = {image.name: image.digest for image in await self.client.images.list()}
        del listed[f"{BUSYBOX}:latest"]
        expect_kept("the names", listed, {name: image.digest for name, image in self.named.items()})
