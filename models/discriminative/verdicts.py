"""What every regression says of coefficients that its rows cannot settle."""

from pgm.core.errors import InputError, warn
from pgm.core.settings import MLE, Method, PointMethod
from pgm.core.wording import Message, sentences


def drops_collinear(finding: Message, noun: str, is_unpenalized: bool, settings: Method) -> bool:
    """Warn or refuse, and say whether the coefficients that earlier ones determine are to be held at 0."""
    if not is_unpenalized:
        warn(sentences([finding, "Only the prior tells their coefficients apart; consider dropping one."]))
    elif not isinstance(settings, PointMethod):
        raise InputError(
            sentences([finding, "A flat prior then leaves no posterior. Drop one, or use a proper prior."])
        )
    else:
        warn(sentences([finding, f"Each {noun} that earlier ones determine gets a coefficient of 0."]))
    return is_unpenalized


def no_estimate(finding: str, settings: Method) -> InputError:
    return InputError(
        "{finding}, so {outcome}. Use {@method='map'} or 'mcmc' with a proper prior, such as the default.",
        cause="no estimate",
        finding=finding,
        outcome="no maximum-likelihood estimate exists"
        if isinstance(settings, MLE)
        else "a flat prior gives no answer",
    )
