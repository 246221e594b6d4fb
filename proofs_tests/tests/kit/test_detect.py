import json
from dataclasses import replace
from pathlib import Path

import pytest

from nncheck.probes.choices import program_for
from nncheck.programs.tracing import trace
from nnspec.profiles import CHOICES, PROFILES


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice.name)
def test_a_choice_has_a_program_that_depends_on_it_and_on_no_later_one(choice):
    def meaning(profile, **fields):
        steps = trace(replace(profile, **fields), program_for(choice)).steps
        return [(step.state, step.outcomes) for step in steps]

    for profile in PROFILES.values():
        flipped = {c.name: not getattr(profile, c.name) for c in CHOICES[CHOICES.index(choice) :]}
        assert meaning(profile, **{choice.name: flipped.pop(choice.name)}) != meaning(profile)
        assert meaning(profile, **flipped) == meaning(profile)


def detected(nnspec, backend):
    ran = nnspec(f"detect {backend} --json found.json")
    report = json.loads(Path("found.json").read_text())
    return ran, report["profiles"], {row["name"]: row["taken"] for row in report["choices"]}


@pytest.mark.parametrize(("backend", "profile"), [("numpy", "reference"), ("torch", "torch")])
def test_detect_finds_every_option_of_a_backend(nnspec, backend, profile):
    ran, profiles, taken = detected(nnspec, backend)
    assert (ran.status, profiles) == (0, [profile])
    assert taken | {"name": profile} == vars(PROFILES[profile])


def test_paddle_carries_the_profile_that_detect_prints(nnspec):
    from nncheck.backends.paddle import Paddle

    ran, profiles, taken = detected(nnspec, "paddle")
    assert (ran.status, profiles) == (1, [])
    assert taken["failed_type_keeps_casts"] == "neither"
    assert taken["opaque_placeholders"] == "unsupported"
    for choice in CHOICES:
        assert (f"{choice.name}=True" in ran.out) == getattr(Paddle.profile, choice.name)
