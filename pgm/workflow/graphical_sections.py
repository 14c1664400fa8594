"""The report's picture of a network or field."""

from pgm.core.errors import InputError
from pgm.inference import TooLargeError
from pgm.models import GraphicalModel

from .page import Image, Section
from .subject import Subject


def graph_section(subject: Subject) -> Section | None:
    model = subject.model
    if not isinstance(model, GraphicalModel):
        return None
    text = "Each node with the probability of its states, before any evidence."
    try:
        try:
            drawing = model.draw()
        except TooLargeError:
            drawing = model.draw(approximate=True, random_state=subject.rng)
            text += " The graph is too large for exact inference, so these are estimated by sampling."
    except InputError as error:
        return Section("Graph", [str(error)])
    return Section("Graph", [text, Image(drawing, "The graph, with each node's marginal distribution", "picture")])
