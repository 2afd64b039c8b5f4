"""Reads and drives the map's canvas, for browser tests and benchmarks."""

_VIEW = "document.querySelector('.lens-map')?.closest('.lens').view"


def painted(page):
    """Wait until the canvas shows points."""
    page.wait_for_function(
        """() => {
            const canvas = document.querySelector('.lens-map canvas[width]');
            const pixels = canvas?.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
            return pixels?.data.some(Boolean);
        }""",
        polling=50,
    )


def on_screen(page):
    """The window coordinates of each point that is not hidden, by row."""
    return dict(
        page.evaluate(
            f"""() => {{
                const {{ plot, points }} = {_VIEW};
                const {{ xaxis, yaxis }} = plot._fullLayout;
                const box = plot.getBoundingClientRect();
                const place = (x, y) => [
                    box.left + xaxis._offset + xaxis.l2p(x),
                    box.top + yaxis._offset + yaxis.l2p(y),
                ];
                return points.visible.flatMap(({{ rows, x, y }}) =>
                    [...rows].map((row, at) => [row, place(x[at], y[at])]));
            }}"""
        )
    )


def lasso(page, left, top, right, bottom):
    """Draw a loop around a box, given in shares of the canvas. Returns it in window pixels."""
    box = page.locator(".lens-map canvas").bounding_box()
    left, right = (round(box["x"] + share * box["width"]) for share in (left, right))
    top, bottom = (round(box["y"] + share * box["height"]) for share in (top, bottom))
    page.mouse.move(left, bottom)
    page.mouse.down()
    for corner in ((right, bottom), (right, top), (left, top)):
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    return left, top, right, bottom


def seconds_to_paint(page):
    return page.evaluate(
        f"""() => {{
            const {{ points }} = {_VIEW};
            const began = performance.now();
            points.paint();
            points.canvas.getContext('2d').getImageData(0, 0, 1, 1);
            return (performance.now() - began) / 1000;
        }}"""
    )
