"""The marker and the board as pages to print at true size. They fit both A4 and Letter."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from rl_robot.config.errors import UserError
from rl_robot.data.files import replacing
from rl_robot.data.types import Array
from rl_robot.vision.board import SQUARE_M, SQUARES, charuco
from rl_robot.vision.marker import Marker

PX_PER_MM = 20
PAGE_MM = (210, 279)
RULER_MM = 100
TOP_MM = 15
TAB_MM = 25


def marker_page(marker: Marker) -> Image.Image:
    side_mm = 1000 * marker.side_m
    border_mm, middle_mm = side_mm / 6, PAGE_MM[0] / 2
    top_mm = TOP_MM + TAB_MM + border_mm
    page = _page(marker.pattern(round(side_mm * PX_PER_MM)), top_mm, marker.name)
    half_mm = side_mm / 2 + border_mm
    outline = _px(middle_mm - half_mm, TOP_MM, middle_mm + half_mm, top_mm + side_mm + border_mm)
    ImageDraw.Draw(page).rectangle(outline, outline=0, width=2)
    _write(page, TOP_MM + TAB_MM / 3, "grip here")
    _write(page, top_mm + side_mm + border_mm + 8, "Glue to stiff card, and cut along the line.")
    return page


def board_page() -> Image.Image:
    width, height = _px(*(1000 * SQUARE_M * count for count in SQUARES))
    name = f"ChArUco {SQUARES[0]}x{SQUARES[1]}, squares of {1000 * SQUARE_M:g} mm"
    return _page(charuco().generateImage((width, height)), TOP_MM, name)


def save_page(page: Image.Image, path: Path) -> None:
    if path.suffix.lower() != ".pdf":
        raise UserError(f"only a PDF keeps its size in print, so {path} must end in .pdf")
    with replacing(path) as temporary:
        page.save(temporary, "PDF", resolution=25.4 * PX_PER_MM, title=path.stem)


def _page(pattern: Array, top_mm: float, name: str) -> Image.Image:
    page = Image.new("1", (PAGE_MM[0] * PX_PER_MM, PAGE_MM[1] * PX_PER_MM), 1)
    corner = ((page.width - pattern.shape[1]) // 2, round(top_mm * PX_PER_MM))
    page.paste(Image.fromarray(pattern > 127), corner)
    draw, left_mm, line_mm = ImageDraw.Draw(page), (PAGE_MM[0] - RULER_MM) / 2, PAGE_MM[1] - 27
    draw.line(_px(left_mm, line_mm, left_mm + RULER_MM, line_mm), 0, 5)
    for tick in range(0, RULER_MM + 1, 10):
        draw.line(_px(left_mm + tick, line_mm - 3, left_mm + tick, line_mm), 0, 5)
    _write(page, line_mm + 5, f"Print at 100%: this line must measure {RULER_MM} mm.")
    _write(page, line_mm + 11, name)
    return page


def _write(page: Image.Image, y_mm: float, text: str) -> None:
    font = ImageFont.load_default(3.5 * PX_PER_MM)
    ImageDraw.Draw(page).text((page.width / 2, y_mm * PX_PER_MM), text, 0, font, "mm")


def _px(*lengths_mm: float) -> list[int]:
    return [round(length * PX_PER_MM) for length in lengths_mm]
