"""Decoding and augmentation against Pillow, through the calls that torchvision makes of it. Every level must match."""

from itertools import product

import numpy as np
from image_files import ImageTest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

BILINEAR = Image.Resampling.BILINEAR
ENHANCERS = [ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color]


def picture(width, height, seed):
    """Patches of colour, with noise on half of it."""
    chance = np.random.RandomState(seed)
    levels = np.array(Image.fromarray(chance.randint(0, 256, (5, 5, 3), np.uint8)).resize((width, height)))
    levels[::2] = chance.randint(0, 256, levels[::2].shape)
    return Image.fromarray(levels)


def turn_hue(image, shift):
    hue, *others = image.convert("HSV").split()
    return Image.merge("HSV", [hue.point(lambda level: (level + int(shift)) % 256), *others]).convert("RGB")


def recolour(image, view):
    for step in view.order if view.jitter else []:
        amount = view.amounts[step]
        image = ENHANCERS[step](image).enhance(amount) if step < len(ENHANCERS) else turn_hue(image, amount)
    image = image.convert("L").convert("RGB") if view.grey else image
    return image.filter(ImageFilter.GaussianBlur(view.sigma)) if view.sigma else image


def augment(image, view, style, size):
    left, top, width, height = view.crop
    image = recolour(image, view) if style == "simclr" else image
    image = image.crop((left, top, left + width, top + height)).resize((size, size), BILINEAR)
    image = image if style == "simclr" else recolour(image, view)
    return ImageOps.mirror(image) if view.flip else image


class Pillow(ImageTest):
    def compare(self, data, size, read, style="plain", **settings):
        found = self.load(data, style=style, image_size=size, **settings)
        ours = np.load(self.folder / "views.npy").reshape(-1, size, size, 3)
        for view, levels in zip(found.views, ours, strict=True):
            with Image.open(self.folder / view.name) as image:
                theirs = np.array(augment(read(image, view), view, style, size), np.float32) / 255
            self.assertEqual(np.abs(levels - theirs).max(), 0, view)

    def test_augmentation(self):
        for seed, (width, height) in enumerate([(32, 32), (97, 61), (5, 130), (3, 2), (201, 150), (64, 64)]):
            image = picture(width, height, seed)
            image.convert("L" if seed == 5 else "RGB").save(self.write(f"set/{'ab'[seed % 2]}/{seed}.png", ""))
        strong = {"jitter_d": 2, "blur_sigma": "[0.5,12]", "crop_area": 0.001}
        for style, size, settings in product(["cropped", "simclr", "moco"], [32, 45], [{}, strong]):
            with self.subTest(style=style, size=size, **settings):
                self.compare(
                    "set", size, lambda image, _: image.convert("RGB"), style, views=25, source_size=0, **settings
                )

    def test_a_million_colours(self):
        levels = np.random.RandomState(1).randint(0, 256, (1024, 1024, 3), np.uint8)
        Image.fromarray(levels).save(self.write("colours.png", ""), compress_level=0)
        self.compare(
            "colours.png", 1024, lambda image, _: image, "moco", views=4, crop_area=1, jitter_p=1, grey_p=0, blur_p=0
        )

    def test_decoding(self):
        image = picture(83, 70, 1)
        for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
            image.convert(mode).save(self.write(f"set/{mode}.png", ""))
        for mode, subsampling, progressive in product(["L", "RGB", "CMYK"], [0, 1, 2], [False, True]):
            path = self.write(f"set/{mode}{subsampling}{progressive}.jpg", "")
            image.convert(mode).save(path, subsampling=subsampling, progressive=progressive)
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            image.save(self.write(f"set/turned {orientation}.jpg", ""), exif=exif)

        def read(image, view):
            side = min(view.source)
            image.draft(None, (side, side))
            return ImageOps.exif_transpose(image).convert("RGB").resize(view.source, BILINEAR)

        for size in [70, 30, 16, 8, 3]:
            self.compare("set", size, read)

    def test_normalisation(self):
        image = picture(8, 8, 1)
        image.save(self.write("image.png", ""))
        self.load("image.png", normalize="auto")
        wanted = (np.float32(image) / 255 - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
        np.testing.assert_array_equal(np.load(self.folder / "views.npy"), wanted.reshape(1, -1))
