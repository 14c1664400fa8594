import functools

from pgm.inference import quick_jit as module


def test_a_compiler_that_lacks_the_option_still_runs_the_function(monkeypatch):
    monkeypatch.setattr(module, "_OPTIONS", {"xla_no_such_option": False})
    monkeypatch.setattr(module, "_known_options", functools.cache(module._known_options.__wrapped__))
    assert module.quick_jit(lambda x: 2 * x)(3) == 6
