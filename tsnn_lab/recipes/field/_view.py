"""A field as an image, or as a slice through its inputs beside its predictions."""

import numpy as np

from tsnn_lab.base import AnyArray, Floats
from tsnn_lab.recipes.field._model import Examples, NeuralField
from tsnn_lab.widgets import pictures
from tsnn_lab.widgets.pictures import SHOWN_ROWS, parity_tile
from tsnn_lab.widgets.tiles import BLUE, GREY, SIDE, Mark, Tile, bulk, centres, coloured
from tsnn_lab.widgets.views import Slider, Values, View, chosen_columns, column_names

_OUTPUT, _COLOUR, _OTHERS = "output", "colour", "other inputs"
_ANY_SIZE = (512, 512)


class ImageView(View[NeuralField]):
    data_argument = "image"

    def __init__(self, model: NeuralField) -> None:
        super().__init__()
        self.field, self.data = model.field, model.fitted.data
        field, size = self.field, getattr(self.data, "size", None)
        self._size = size or field.image_size or _ANY_SIZE
        self._original = self.data.image if size else None
        outputs = field.outputs
        self.offer(_OUTPUT, [_COLOUR] * (outputs in (3, 4)) + list(range(outputs)))
        self.controls += pictures.image_controls(self._size, bool(size))
        self._range = 0.0, 1.0
        if self._original is not None:
            some = self._original
            if some.min() < -0.01 or some.max() > 1.01:
                self._range = float(some.min()), float(np.ptp(some)) or 1.0

    def tiles(self, model: NeuralField, values: Values, fine: bool) -> list[Tile]:
        field, output = self.field, values.get(_OUTPUT, 0)
        rows, columns = window = pictures.window(self._size, values, SIDE if fine else SIDE // 2)
        pixels = np.stack(np.broadcast_arrays(columns, rows), axis=-1)
        scale, shift = field.pixel_maps(self._size).T
        points = field.input_scaling.unscale(pixels.reshape(-1, 2) * scale + shift)

        def shown(image: AnyArray) -> AnyArray:
            chosen = image if output == _COLOUR else image[..., output : output + 1]
            return np.asarray((chosen - self._range[0]) / self._range[1])

        predicted, original = np.asarray(model.predict(points)).reshape(*pixels.shape[:2], -1), None
        if self._original is not None:
            original = shown(self._original[window])
        return pictures.comparison(original, shown(predicted), "field", values)


class SliceView(View[NeuralField]):
    data_argument = "(x, y)"

    def __init__(self, model: NeuralField) -> None:
        super().__init__()
        self.field, self.data = model.field, model.fitted.data
        field, data = self.field, self.data
        self._inputs = column_names(field.input_names, field.inputs, "input ")
        self._outputs = column_names(field.output_names, field.outputs, "output ")
        self._bounds = np.array(field.bounds)
        self.offer(_OUTPUT, self._outputs)
        self.offer_columns(self._inputs)
        if len(self._inputs) > 1:
            self.controls.append(Slider(_OTHERS, 0.5, 0, 1))
        self._rows = None
        if isinstance(data, Examples):
            x, y = data.x[:SHOWN_ROWS], data.y[:SHOWN_ROWS]
            self._rows = x.astype(float), y.astype(float)

    def tiles(self, model: NeuralField, values: Values, fine: bool) -> list[Tile]:
        name = values.get(_OUTPUT, self._outputs[0])
        output, at = self._outputs.index(name), chosen_columns(self._inputs, values)
        limits, names = self._bounds[at], [self._inputs[i] for i in at]

        def predict(x: AnyArray) -> Floats:
            return np.asarray(model.predict(x), np.float64).reshape(len(x), -1)[:, output]

        cells = 500 if len(at) == 1 else 192 if fine else 96
        share = values.get(_OTHERS, 0.5)
        points = np.tile(self._bounds @ [1 - share, share], (cells ** len(at), 1))
        points[:, at] = centres(limits, cells)
        heights = predict(points)
        seen = np.nan_to_num(heights) if self._rows is None else self._rows[1][:, output]
        [(low, high)] = span = bulk(seen[:, None])
        if len(at) == 2:
            image = coloured((heights.reshape(cells, cells) - low) / (high - low))
            first = Tile(f"{name}, {low:.3g} to {high:.3g}", image, limits, names)
        else:
            marks = [Mark(np.column_stack([points[:, at], heights]), BLUE, 2, label="field")]
            if self._rows is not None:
                dots = np.column_stack([self._rows[0][:, at], seen])
                marks.insert(0, Mark(dots, GREY, opacity=0.35, label="data"))
            first = Tile(name, None, np.vstack([limits, span]), (names[0], name), marks)
        if self._rows is None:
            return [first, Tile("predictions", note="They need the data to be compared with.")]
        return [first, parity_tile(name, seen, predict(self._rows[0]))]
