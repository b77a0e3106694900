"""Clean scans, turned into the pictures that people really bring. Each gives a file's bytes."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def ink_of(scan):
    return 1 - np.asarray(scan, np.float32) / 255


def grey_image(levels):
    return Image.fromarray(np.clip(levels, 0, 255).astype(np.uint8))


def phone_photo(scan, rng):
    """Grey paper, shading, a soft shadow, noise and specks, stored sideways with an EXIF tag."""
    image = scan.copy()
    for _ in range(rng.integers(2, 7)):
        x, y = rng.uniform(0, 1, 2) * image.size
        radius = rng.uniform(1, 1 + image.width / 150)
        ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), fill=30)
    ink = ink_of(image.filter(ImageFilter.GaussianBlur(1)))
    y, x = np.mgrid[0 : 1 : 1j * image.height, 0 : 1 : 1j * image.width].astype(np.float32)
    turn = rng.uniform(0, 2 * np.pi)
    along = (x - 0.5) * np.cos(turn) + (y - 0.5) * np.sin(turn)
    shadow = 1 - 0.3 / (1 + np.exp((along - rng.uniform(-0.3, 0.3)) * 15))
    paper = rng.uniform(150, 215) * (1 + 0.25 * (x - y)) * shadow
    photo = grey_image(paper * (1 - rng.uniform(0.6, 0.85) * ink) + rng.normal(0, 7, ink.shape))
    exif = Image.Exif()
    exif[0x0112], stored = [(6, 90), (8, 270), (3, 180)][rng.integers(3)]
    return encoded(photo.rotate(stored, expand=True).convert("RGB"), "JPEG", exif=exif)


def chalk(scan, rng):
    ink = ink_of(scan)
    grain = rng.uniform(0.6, 1, ink.shape)
    return encoded(grey_image(35 + 200 * ink * grain + rng.normal(0, 6, ink.shape)), "JPEG")


def transparent(scan, rng):
    """Dark or light ink on nothing, as RGBA, LA or a palette."""
    alpha, level = grey_image(255 * ink_of(scan)), int(rng.choice([0, 40, 255]))
    kind = rng.integers(3)
    if kind == 2:
        image = Image.frombytes(
            "P", scan.size, (np.asarray(alpha) > 127).astype(np.uint8).tobytes()
        )
        image.putpalette([0, 0, 0, level, level, level])
        return encoded(image, "PNG", transparency=0)
    image = Image.merge("LA", (Image.new("L", scan.size, level), alpha))
    return encoded(image.convert("RGBA") if kind else image, "PNG")


def sixteen_bit(scan, rng):
    paper, ink = [(65535, 0), (52000, 9000), (4000, 400)][rng.integers(3)]
    levels = (paper + (ink - paper) * ink_of(scan)).astype(np.uint16)
    return encoded(Image.fromarray(levels), str(rng.choice(["TIFF", "TIFF", "PNG", "PPM"])))


def in_a_corner(scan, rng):
    page = Image.new("L", (850, 1100), 255)
    small = scan.resize((120, 120 * scan.height // scan.width), Image.Resampling.LANCZOS)
    page.paste(small, (int(rng.choice([5, 725])), int(rng.choice([5, 1095 - small.height]))))
    return encoded(page, "PNG")


KINDS = [phone_photo, chalk, transparent, sixteen_bit, in_a_corner]
