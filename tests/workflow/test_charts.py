"""The report's own charts, read back from their SVG."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from pgm.workflow.charts import Chart, sheet


def numbers(text):
    return np.array(re.findall(r"-?[\d.]+", text), float)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (-3e9, 1), (0, 1e-12), (5, 1e-6)])
def test_a_point_lies_where_the_ticks_say(offset, unit):
    chart, x = Chart(yticks={}), offset + unit * np.array([-2.0, 0.5, 7.0, np.nan])
    chart.dots(x, [0, 1, 2, 3], "red", 2)
    (panel,) = ElementTree.fromstring(sheet([chart], "").svg).iterfind("{*}g")
    ticks = [(numbers(own.get("transform"))[0], own.text) for own in panel.iterfind("{*}text")]
    places, values = np.array([(at, float(text.replace("\N{MINUS SIGN}", "-"))) for at, text in ticks]).T
    drawn = numbers(panel.find("{*}path").get("d"))[::4]
    read = (values[0] - offset + (drawn - places[0]) * np.ptp(values) / np.ptp(places)) / unit
    np.testing.assert_allclose(read, [-2, 0.5, 7], atol=0.05)


def test_text_stays_text_and_nothing_to_draw_is_no_error():
    chart = Chart("<script>\x00&", xticks={0: "$a$"})
    chart.lines([0, 1], [np.inf, 1], "red", label="a < b")
    texts = {own.text for own in ElementTree.fromstring(sheet([chart], "").svg).iter()}
    assert {"<script> &", "$a$", "a < b"} <= texts
