"""A picture of each class's images, as the model sees them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from medlt.console import printable
from medlt.data.preparation import Prepared
from medlt.files import atomic

_TILE, _GAP, _CAPTION, _HEADING = 128, 6, 16, 26
_COLUMNS = 8
_MOST_CLASSES = 100
_BURNED_IN = "Not shown: the file\nsays that its pixels\nidentify the patient."


def write_contact_sheet(prepared: Prepared, path: Path) -> None:
    """One band for each class, with images spread evenly over its ids."""
    from matplotlib import get_data_path  # for its font, which has accents, Greek and Cyrillic

    rows, card = prepared.manifest.task.class_rows(prepared.manifest.rows), prepared.manifest.card
    font_file = Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    heading_font, caption_font = ImageFont.truetype(font_file, 15), ImageFont.truetype(font_file, 11)
    members = rows.groupby("label").groups
    present = [disease for disease in card.classes if disease.code in members]
    classes = present[:_MOST_CLASSES]
    colour = any(header.colour for header in prepared.headers) or prepared.headers[0].channels == 1
    images = prepared.images.one_for_each_row()
    views = len(_views(images[0].numpy(), colour))
    per_class, sample_width = max(1, _COLUMNS // views), views * _TILE + _GAP
    band = _HEADING + _TILE + _CAPTION + _GAP

    size = max(per_class * sample_width, _COLUMNS * _TILE) + _GAP, _HEADING + _GAP + len(classes) * band
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    title = _title(prepared, colour) + (f", first {len(classes)} classes" if len(present) > len(classes) else "")
    draw.text((_GAP, _GAP), _one_line(title), "black", heading_font)
    for row, disease in enumerate(classes):
        top, indices = _HEADING + _GAP + row * band, members[disease.code]
        name = disease.code if disease.name == disease.code else f"{disease.name} ({disease.code})"
        draw.text((_GAP, top + 4), _one_line(f"{name}: {len(indices):,}"), "black", heading_font)
        chosen = indices[np.linspace(0, len(indices) - 1, min(per_class, len(indices))).astype(int)]
        for column, index in enumerate(chosen):
            left = _GAP + column * sample_width
            for place, view in enumerate(_views(images[index].numpy(), colour)):
                tile = Image.fromarray(view).resize((_TILE, _TILE), Image.Resampling.BILINEAR)
                if prepared.headers[index].burned_in:
                    tile = Image.new("RGB", tile.size, "#dddddd")
                    ImageDraw.Draw(tile).text((_GAP, _GAP), _BURNED_IN, "black", caption_font)
                sheet.paste(tile, (left + place * _TILE, top + _HEADING))
            caption = _one_line(prepared.manifest.rows["id"][index])[-80:]
            while draw.textlength(caption, caption_font) > views * _TILE:
                caption = "…" + caption[2:]
            draw.text((left, top + _HEADING + _TILE + 2), caption, "#444444", caption_font)
    with atomic(path) as partial:
        sheet.save(partial, "PNG")


def _views(pixels: np.ndarray, colour: bool) -> list[np.ndarray]:
    """Separate channels side by side, and a volume as its three middle planes, with the last slice at the top."""
    layers = [np.moveaxis(pixels, 0, -1)] if colour and len(pixels) == 3 else list(pixels)
    if pixels.ndim == 3:
        return layers
    planes = [(layer.take(layer.shape[axis] // 2, axis), axis) for layer in layers[:4] for axis in range(3)]
    return [plane[::-1] if axis else plane for plane, axis in planes]


def _title(prepared: Prepared, colour: bool) -> str:
    card, image = prepared.manifest.card, prepared.image
    size = " x ".join(map(str, image.spatial_shape))
    if prepared.images.cases:
        size += ", the middle picture of each case"
    size += ", three middle planes" if len(image.input_shape) == 4 else ""
    size += "" if colour else ", channels side by side"
    return f"{card.name}{' (synthetic)' if card.synthetic else ''} as the model sees it: {size}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())[:200]
